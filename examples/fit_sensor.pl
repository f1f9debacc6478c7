% The wall robot, with a sonar whose bias and noise are left open.
parameter(bias).
parameter(noise, positive).

fluent(h).
prior(h, uniform(2, 12)).

action(fwd(_)).
ssa(h, fwd(Z), max(0, h - Z)).

action(sonar(_)).
reading(sonar(Z), Z, normal(h + bias, noise)).
