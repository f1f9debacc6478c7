% An elevator in Reiter's dialect. It serves the floors that have called, and parks on floor 1.

storey(N) :- between(1, 6, N).

primitive_action(up).
primitive_action(down).
primitive_action(serve(N)) :- storey(N).
primitive_action(press(N)) :- storey(N).

poss(up, S) :- at(N, S), N < 6.
poss(down, S) :- at(N, S), N > 1.
poss(serve(N), S) :- at(N, S), called(N, S).
poss(press(N), S) :- not called(N, S).

at(N, do(A, S)) :-
    A = up, at(M, S), N is M + 1 ;
    A = down, at(M, S), N is M - 1 ;
    not A = up, not A = down, at(N, S).

called(N, do(A, S)) :-
    A = press(N) ;
    called(N, S), not A = serve(N).

at(3, s0).
called(2, s0).
called(5, s0).

below(N, S) :- at(M, S), M < N.

proc(go(N), while(-at(N), if(below(N), up, down))).
proc(control, while(some(n, called(n)), pi(n, ?(called(n)) : go(n) : serve(n))) : go(1)).
