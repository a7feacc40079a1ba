tandem_test(base tandem_base)
