tandem_test(serving tandem_serving)
