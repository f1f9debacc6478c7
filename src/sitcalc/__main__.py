from sitcalc.cli import main

main(prog_name="sitcalc")
