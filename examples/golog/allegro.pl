% The robot and the four programs that come with ALLEGRO (Belle and Levesque, "ALLEGRO: Belief-Based
% Programming in Stochastic Dynamical Domains", IJCAI 2015; github.com/vaishakbelle/ALLEGRO).
% The robot is h from a wall, and wants to stand 5 from it. Its moves are very noisy.

fluent(h).
prior(h, uniform(2, 12)).

action(fwd(_)).
ssa(h, fwd(D), max(0, h - D)).

action(nfwd(_, _)).
noise(nfwd(D, Y), Y, normal(D, 4)).
ssa(h, nfwd(_, Y), max(0, h - Y)).

action(sonar(_)).
reading(sonar(Z), Z, normal(h, 1)).

proc(locate(Sure), while(bel(abs(h - mean(h)) < 1) < Sure, sonar(_))).

proc(park(Sure, Near, Move),
     [locate(Sure), while(abs(mean(h) - 5) > Near, [nfwd(Move, _), locate(Sure)])]).

proc(test1, park(0.6, 1, abs(mean(h) - 5))).
proc(test2, park(0.6, 0.02, mean(h) - 5)).
proc(test3, while(mean(h) < 15, [nfwd(5, _), sonar(_)])).
proc(test4, park(0.8, 1, abs(mean(h) - 5))).
