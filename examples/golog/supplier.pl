% Ordering a part, in DT-Golog's dialect. The cheap supplier often fails to deliver.

agentAction(order(From)) :- member(From, [cheap, dear]).
agentAction(install).

nondetActions(order(From), _, [arrives(From), lost(From)]).
prob(arrives(cheap), 0.6, _).
prob(lost(cheap), 0.4, _).
prob(arrives(dear), 0.95, _).
prob(lost(dear), 0.05, _).
senseCondition(arrives(_), stocked).
senseCondition(lost(_), -stocked).

poss(arrives(_), _).
poss(lost(_), _).
poss(install, S) :- stocked(S).

stocked(do(A, S)) :- A = arrives(_) ; stocked(S), A \= install.

reward(0, s0).
reward(10, do(install, _)).
reward(Cost, do(A, _)) :- ( A = arrives(From) ; A = lost(From) ), price(From, Cost).
price(cheap, -1).
price(dear, -3).

proc(repair, while(-stocked, pickBest(from, [cheap, dear], order(from))) : install).
