from stream_lscd.cli import main

main()
