% A ring of bits that rotates. Only the bit at place 0 can be seen or flipped.
%   sitcalc dual examples/register.pl --observe "bit(0)"
size(64).
place(I) :- size(N), Last is N - 1, between(0, Last, I).

fluent(bit(I)) :- place(I).
prior(bit(_), bernoulli(0.5)).

action(left).
action(right).
action(flip).
ssa(bit(I), left, bit(J)) :- place(I), size(N), J is (I + 1) mod N.
ssa(bit(I), right, bit(J)) :- place(I), size(N), J is (I - 1) mod N.
ssa(bit(0), flip, not bit(0)).
