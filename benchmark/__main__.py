from rulbench.cli import main

main()
