:- module(sitcalc_moved_load, []).
:- reexport('../load/load').
:- reexport('../load/reader').
