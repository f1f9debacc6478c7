% Going out, in sGolog's dialect. An umbrella is needed just if it rains.

primitive_action(sense(_)).
primitive_action(take_umbrella).
primitive_action(leave).

poss(sense(_), _).
poss(take_umbrella, _).
poss(leave, S) :- holds(rain, S) -> holds(covered, S) ; true.

holds(rain, do(A, S)) :- A = assm(rain, 1) ; holds(rain, S).
holds(covered, do(A, S)) :- A = take_umbrella ; holds(covered, S).

proc(go_out, sense(rain) : branch_on(rain) : if(rain, take_umbrella, nil) : leave).
