from ortops.cli import main

main(prog_name="ortops")
