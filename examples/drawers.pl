% A key lies in one of three drawers. A look costs 1, and the key is worth 10.

drawer(D) :- between(1, 3, D).
fluent(key, drawer).
prior(key, categorical([0.5::1, 0.3::2, 0.2::3])).
fluent(has_key).
initially(has_key, false).

action(peek(D, _)) :- drawer(D).
reading(peek(D, Z), Z, key = D).
reward(peek(_, _), -1).

action(take(D)) :- drawer(D).
poss(take(D), key = D and not has_key).
ssa(has_key, take(_), true).
reward(take(_), 10).

proc(fetch, star(pi(d, peek(d, _))) : take(key)).
