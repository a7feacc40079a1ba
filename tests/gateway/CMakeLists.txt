tandem_test(gateway tandem_gateway)
