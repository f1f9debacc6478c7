% To be loaded beside elevator_reiter.pl or elevator_indigolog.pl: the car may start on any of three
% floors, floor 4 may have called, and there is an altimeter.

prior(at, categorical([0.25::2, 0.5::3, 0.25::4])).
prior(called(4), bernoulli(0.3)).

action(altimeter(_)).
reading(altimeter(Z), Z, normal(3 * at, 2)).
