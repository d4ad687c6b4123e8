from hf_compress_bpe.cli.main import main

main()
