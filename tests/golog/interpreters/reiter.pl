% A world of two lamps and a counter, for Reiter's interpreter.
lamp(1). lamp(2).
primitive_action(inc). primitive_action(dec). primitive_action(wave).
primitive_action(on(L)) :- lamp(L).
primitive_action(off(L)) :- lamp(L).
primitive_action(look(L)) :- lamp(L).
poss(inc, S) :- n(N, S), N < 3.
poss(dec, S) :- n(N, S), N > 0.
poss(wave, _). poss(look(_), _).
poss(on(L), S) :- \+ shines(L, S).
poss(off(L), S) :- shines(L, S).
n(M, do(A, S)) :- n(N, S), ( A = inc -> M is N + 1 ; A = dec -> M is N - 1 ; M = N ).
n(1, s0).
shines(L, do(A, S)) :- A = on(L) ; shines(L, S), A \= off(L).
shines(1, s0).
low(S) :- n(N, S), N < 2.
high(S) :- n(3, S).
zero(S) :- n(0, S).
restoreSitArg(shines(L), S, shines(L, S)).
restoreSitArg(low, S, low(S)). restoreSitArg(high, S, high(S)). restoreSitArg(zero, S, zero(S)).
proc(either, dec). proc(either, inc : wave).
proc(drain, if(zero, ?(true), dec : drain)).
