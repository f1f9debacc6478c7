% A tiger waits behind one of two doors. After Kaelbling, Littman and Cassandra (1998).
side(left).
side(right).
fluent(tiger, side).
prior(tiger, categorical([1::left, 1::right])).

% Listening costs a little, and is right 85 times in 100.
action(listen(_)).
reading(listen(Z), Z, categorical([0.85::tiger, 0.15::if(tiger = left, right, left)])).
reward(listen(_), -1).

% Opening a door starts the game again.
action(open(Door)) :- side(Door).
ssa(tiger, open(_), categorical([1::left, 1::right])).
reward(open(Door), if(tiger = Door, -100, 10)).
