:- module(sitcalc_check, [check_theory/6]).
check_theory(_, _, Faults, _, Faults, []).
