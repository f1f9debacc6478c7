% A world of two lamps and a counter, for IndiGolog's plain interpreter.
lamp(1). lamp(2).
prim_fluent(n). prim_fluent(lit(L)) :- lamp(L).
prim_action(inc). prim_action(dec). prim_action(wave).
prim_action(on(L)) :- lamp(L).
prim_action(off(L)) :- lamp(L).
prim_action(look(L)) :- lamp(L).
senses(look(L), lit(L)).
poss(inc, n < 3). poss(dec, n > 0). poss(wave, true). poss(look(_), true).
poss(on(L), neg(shines(L))). poss(off(L), shines(L)).
causes_val(inc, n, M, M is n + 1).
causes_val(dec, n, M, M is n - 1).
causes_val(on(L), lit(L), yes, true).
causes_val(off(L), lit(L), no, true).
initially(n, 1). initially(lit(1), yes). initially(lit(2), no).
proc(shines(L), lit(L) = yes).
proc(low, n < 2). proc(high, n > 2). proc(zero, n = 0).
proc(either, dec). proc(either, [inc, wave]).
proc(drain, if(zero, [], [dec, drain])).
