tandem_test(hub tandem_hub)
