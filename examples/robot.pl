% A robot that drives by its wheels, and sights beacons whose places it knows.
fluent(x).        prior(x, normal(0, 0.5)).
fluent(y).        prior(y, normal(0, 0.5)).
fluent(heading).  prior(heading, normal(0.8, 0.2)).

action(drive(_, _, _, _)).                  % what the wheels report, and what really happened
noise(drive(D, _, Far, _), Far, normal(D, 0.03)).
noise(drive(_, A, _, Turn), Turn, normal(A, 0.03)).
ssa(x, drive(_, _, Far, _), x + Far * cos(heading)).
ssa(y, drive(_, _, Far, _), y + Far * sin(heading)).
ssa(heading, drive(_, _, _, Turn), heading + Turn).

define(east(oak), -6).   define(north(oak), 1).
define(east(elm), 6).    define(north(elm), -1).

action(see(_, _, _)).                       % a beacon, its range and its bearing
reading(see(B, R, _), R, normal(hypot(east(B) - x, north(B) - y), 0.3)).
likelihood(see(B, _, A), pdf(normal(0, 0.05), wrap(A + heading - atan2(north(B) - y, east(B) - x)))).
