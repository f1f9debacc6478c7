% A robot is somewhere on a 5 x 5 grid and has no sensor. A move slips to either side one time in
% ten, and the walls stop it.
fluent(x, between(1, 5)).
fluent(y, between(1, 5)).
prior(x, discrete_uniform(1, 5)).
prior(y, discrete_uniform(1, 5)).

heading(north, 0, 1).
heading(east, 1, 0).
heading(south, 0, -1).
heading(west, -1, 0).

action(go(Way, _)) :- heading(Way, _, _).
noise(go(_, Slip), Slip, categorical([8::0, 1::1, 1::(-1)])).
ssa(x, go(Way, Slip), max(1, min(5, x + if(Slip = 0, X, Slip * Y)))) :- heading(Way, X, Y).
ssa(y, go(Way, Slip), max(1, min(5, y + if(Slip = 0, Y, Slip * X)))) :- heading(Way, X, Y).
