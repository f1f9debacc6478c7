% Two things to find out, and a lamp, in sGolog's dialect.

primitive_action(sense(P)) :- member(P, [rain, wind]).
primitive_action(A) :- member(A, [on, off, sail, hide, wait]).

poss(sense(_), _).
poss(wait, _).
poss(on, S) :- \+ holds(lit, S).
poss(off, S) :- holds(lit, S).
poss(sail, S) :- holds(wind, S).
poss(hide, S) :- holds(rain, S) ; holds(lit, S).

holds(rain, do(A, S)) :- A = assm(rain, 1) ; A \= assm(rain, 0), holds(rain, S).
holds(wind, do(A, S)) :- A = assm(wind, 1) ; A \= assm(wind, 0), holds(wind, S).
holds(lit, do(A, S)) :- A = on ; A \= off, holds(lit, S).

proc(check(P), sense(P) : branch_on(P)).
