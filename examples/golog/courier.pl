% A courier in stGolog's dialect. A ride may end in the ditch, and a parcel may be dropped.

choice(ride(To), Outcome) :- Outcome = arrive(To) ; Outcome = crash.
choice(deliver, Outcome) :- Outcome = hand_over ; Outcome = drop.

poss(arrive(To), S) :- place(From, S), From \= ditch, From \= To.
poss(crash, S) :- not place(ditch, S).
poss(hand_over, S) :- place(shop, S), carrying(S).
poss(drop, S) :- place(shop, S), carrying(S).

prob0(arrive(_), ride(_), _, 0.9).
prob0(crash, ride(_), _, 0.1).
prob0(hand_over, deliver, _, 0.8).
prob0(drop, deliver, _, 0.2).

place(P, do(A, S)) :-
    A = arrive(P) ;
    A = crash, P = ditch ;
    place(P, S), A \= arrive(_), A \= crash.
carrying(do(A, S)) :- carrying(S), A \= hand_over.

place(depot, s0).
carrying(s0).
