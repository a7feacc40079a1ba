tandem_test(formats tandem_formats)
