% Rubik's cube. A sticker is a point (X, Y, Z): 2 or -2 on the axis of its face, and -1, 0 or 1 on
% the other two.
%   sitcalc dual examples/cube.pl --observe "sticker(1, 2, 1) = white"
face(right, x, 1, red).
face(left, x, -1, orange).
face(up, y, 1, white).
face(down, y, -1, yellow).
face(front, z, 1, green).
face(back, z, -1, blue).

colour(C) :- face(_, _, _, C).

% A point by its coordinate along an axis and the two across it.
point(x, Along, U, V, sticker(Along, U, V)).
point(y, Along, U, V, sticker(V, Along, U)).
point(z, Along, U, V, sticker(U, V, Along)).

painted(Sticker, Colour) :-
    face(_, Axis, Side, Colour),
    Along is 2 * Side,
    between(-1, 1, U),
    between(-1, 1, V),
    point(Axis, Along, U, V, Sticker).

% A clockwise turn of Face brings the sticker From to To.
carried(Face, From, To) :-
    face(Face, Axis, Side, _),
    painted(To, _),
    point(Axis, Along, U, V, To),
    Along * Side >= 1,
    U0 is -Side * V,
    V0 is Side * U,
    point(Axis, Along, U0, V0, From).

fluent(sticker(X, Y, Z), colour) :- painted(sticker(X, Y, Z), _).
initially(sticker(X, Y, Z), Colour) :- painted(sticker(X, Y, Z), Colour).

action(turn(Face)) :- face(Face, _, _, _).
ssa(sticker(X, Y, Z), turn(Face), From) :- carried(Face, From, sticker(X, Y, Z)).
