% A robot that closes in on a wall, and takes a step only while it believes that there is room.

fluent(h).
prior(h, uniform(2, 12)).

action(step(_, _)).
noise(step(D, Y), Y, normal(D, 0.1)).
ssa(h, step(_, Y), h - Y).

action(sonar(_)).
reading(sonar(Z), Z, normal(h, 0.5)).

proc(approach,
     while(bel(h < 2) < 0.9,
           if(bel(h > 1.2) > 0.99, [step(0.5, _), sonar(_)], sonar(_)))).

proc(park,
     while(abs(mean(h) - 5) > 0.2,
           [while(bel(abs(h - mean(h)) < 0.5) < 0.9, sonar(_)), step(mean(h) - 5, _)])).
