tandem_test(bench tandem_bench)
