tandem_test(http tandem_http)
