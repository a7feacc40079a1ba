tandem_test(frontend tandem_frontend)
