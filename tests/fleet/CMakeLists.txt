tandem_test(fleet tandem_fleet rapidcheck)
