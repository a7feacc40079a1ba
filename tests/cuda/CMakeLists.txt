tandem_test(cuda tandem_engine tandem_train tandem_test_packs tandem_emulated_cuda
            nlohmann_json::nlohmann_json)
