from pcabench.cli import main

main()
