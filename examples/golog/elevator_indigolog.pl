% The elevator of elevator_reiter.pl, in IndiGolog's dialect.

storey(N) :- between(1, 6, N).

prim_action(up).
prim_action(down).
prim_action(serve(N)) :- storey(N).
prim_action(press(N)) :- storey(N).

fun_fluent(at).
rel_fluent(called(N)) :- storey(N).

poss(up, at < 6).
poss(down, at > 1).
poss(serve(N), and(at = N, called(N))).
poss(press(N), neg(called(N))).

causes_val(up, at, N, N is at + 1).
causes_val(down, at, N, N is at - 1).
causes_true(press(N), called(N), true).
causes_false(serve(N), called(N), true).

initially(at, 3).
initially(called(2), true).
initially(called(5), true).

proc(below(N), at < N).

proc(go(N), while(neg(at = N), if(below(N), up, down))).
proc(control, [while(some(n, called(n)), pi(n, [?(called(n)), go(n), serve(n)])), go(1)]).
