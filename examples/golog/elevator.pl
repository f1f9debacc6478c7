% The elevator of elevator_reiter.pl, in the theory language.

storey(N) :- between(1, 6, N).

fluent(at).
fluent(called(N)) :- storey(N).

initially(at, 3).
initially(called(N), N in [2, 5]).

action(up).
poss(up, at < 6).
ssa(at, up, at + 1).

action(down).
poss(down, at > 1).
ssa(at, down, at - 1).

action(serve(N)) :- storey(N).
poss(serve(N), at = N and called(N)).
ssa(called(N), serve(N), false).

action(press(N)) :- storey(N).
poss(press(N), not called(N)).
ssa(called(N), press(N), true).

proc(go(N), while(at \= N, if(at < N, up, down))).
proc(control, [while(some(n, called(n)), pi(n, [?(called(n)), go(n), serve(n)])), go(1)]).
