tandem_test(api tandem_api)
