:- module(sitcalc_multivariate,
          [ scalar_outcomes/3           % +Action, +Outcomes, -Scalar
          ]).
:- use_module(library(apply), [include/3, maplist/3, maplist/4, maplist/5, partition/4]).
:- use_module(library(lists), [append/3, member/2, nth1/3, numlist/3, same_length/2]).
:- use_module(library(pairs), [pairs_keys_values/3]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../language/match', [holes/3]).
:- use_module('../language/terms', [build/3, share/2]).
:- use_module(simplify, [simplified/3]).

/** <module> A multivariate normal as a chain of scalar ones

p(x1, ..., xn) = p(x1) p(x2 | x1) ... p(xn | x1, ..., xn-1), and each factor is normal. Given x1,
item i has the mean `mi + Ci1 / C11 * (x1 - m1)`, and the covariances become `Cij - Ci1 * C1j / C11`
(the Schur complement). An item whose variance has become 0 is certain, and tells nothing more.

The items that the agent sees come first, so that those which nothing reads integrate to 1.
*/

% A covariance that was computed in floats may miss being one by this share of its variances.
tolerance(1r1000000000).

%!  scalar_outcomes(+Action, +Outcomes, -Scalar) is det.
%   In place of each outcome whose value is a list, Scalar has one for each item.
scalar_outcomes(Action, Outcomes, Scalar) :-
    holes(Action, _, Holes),
    include(is_hidden, Holes, Hidden),
    length(Hidden, Count),
    phrase(scalars(Outcomes, Count), Scalar).

is_hidden(_-hidden(_, _)).

scalars([], _) --> [].
scalars([outcome(Values, axiom(Joint, Name, Place))|Outcomes], Count0) -->
    (   { is_list(Values) }
    ->  { at(Place, items(Joint, Values, Dists, Count0-Choices, Count-[])) },
        choices(Choices, Place),
        each(Values, Dists, Name, Place)
    ;   [outcome(Values, axiom(Joint, Name, Place))],
        { Count = Count0 }
    ),
    scalars(Outcomes, Count).

choices(Choices, Place) -->
    { pairs_keys_values(Choices, Values, Dists) },
    each(Values, Dists, noise, Place).

each([], [], _, _) --> [].
each([Value|Values], [Dist|Dists], Name, Place) -->
    [outcome(Value, axiom(Dist, Name, Place))],
    each(Values, Dists, Name, Place).

% Dists has the Dist of each of Values under Joint. All the items come from one part of a mixture,
% so the choice of that part is one more hidden value. The state counts those, and lists them.
items(apply(multivariate_normal, [apply(list, Means), apply(list, Lists)]), Values, Dists, S, S) :-
    !,
    (   same_length(Means, Values)
    ->  findall(Row, member(apply(list, Row), Lists), Rows),
        conditionals(Values, Means, Rows, Dists)
    ;   length(Means, Count),
        refuse(not_list_of(Count))
    ).
items(apply(mixture, Terms), Values, Dists, Count0-[Choice-Categorical|Choices], State) :-
    !,
    Count is Count0 + 1,
    atom_concat('_', Count, Name),
    Choice = hidden(Name, any),
    numbered_parts(Terms, 1, Weights, Rows),
    Categorical = apply(categorical, Weights),
    items(apply(case, [Choice|Rows]), Values, Dists, Count-Choices, State).
items(apply(Choice, [Key|Terms]), Values, Dists, State0, State) :-
    memberchk(Choice, [if, case]),
    !,
    branches(Terms, Choice, Values, Columns, State0, State),
    maplist(chosen(Choice, Key), Columns, Dists).
items(fault(Problem, Terms), Values, Dists, State, State) :-
    !,
    findall(fault(Problem, Terms), member(_, Values), Dists).
items(Other, _, _, _, _) :-
    refuse(not_multivariate('$term'(Other))).

numbered_parts([Weight, Last], N, [Weight, value(N)], [Last]) :- !.
numbered_parts([Weight, Part|Terms], N, [Weight, value(N)|Weights], [value(N), Part|Rows]) :-
    Next is N + 1,
    numbered_parts(Terms, Next, Weights, Rows).

% For each of Values, the arguments of the `if` or `case` with its own Dists in them.
branches([], _, Values, Columns, State, State) :-
    findall([], member(_, Values), Columns).
branches([Term|Terms], Choice, Values, Columns, State0, State) :-
    (   Choice == case,
        Term = value(_),
        Terms \== []
    ->  findall(Term, member(_, Values), Firsts),
        State1 = State0
    ;   items(Term, Values, Firsts, State0, State1)
    ),
    branches(Terms, Choice, Values, Rests, State1, State),
    maplist(prepend, Firsts, Rests, Columns).

prepend(First, Rest, [First|Rest]).

chosen(Choice, Key, Terms, Dist) :-
    build(Choice, [Key|Terms], Dist).

% An item is item(Value, Dist, Mean, Variance), with its variance as it was written.
conditionals(Values, Means, Rows, Dists) :-
    length(Values, Count),
    numlist(1, Count, Places),
    partition(is_seen(Values), Places, Seen, Unseen),
    append(Seen, Unseen, Order),
    length(Dists, Count),
    maplist(item(Values, Dists, Means, Rows), Order, Items),
    maplist(picked(Order), Rows, Narrowed),
    picked(Order, Narrowed, Covariance),
    once(chain(Items, Covariance)).

is_seen(Values, N) :- \+ nth1(N, Values, hidden(_, _)).

item(Values, Dists, Means, Rows, N, item(Value, Dist, Mean, Variance)) :-
    maplist(nth1(N), [Values, Dists, Means, Rows], [Value, Dist, Mean, Row]),
    nth1(N, Row, Variance).

picked(Order, List, Picked) :- maplist(at_place(List), Order, Picked).

at_place(List, N, Item) :- nth1(N, List, Item).

chain([], []).
chain([item(Value, Dist, Mean, Written)|Items], [[Variance|Across]|Rows]) :-
    maplist(prepend, Down, Rest, Rows),
    maplist(flaw(Written, Variance), Items, Across, Down, Flaws),
    tolerance(Share),
    term(Variance + Share * Written < 0, IsNegative),
    build(or, [IsNegative|Flaws], IsFlawed),
    normal(IsFlawed, Mean, Variance, Dist),
    term(Value - Mean, Innovation),
    maplist(gain(Variance), Down, Gains),
    maplist(updated(Innovation), Gains, Items, Later),
    maplist(complement_row(Across), Gains, Rest, Complement),
    chain(Later, Complement).

% The two sides of the diagonal differ, or an item varies with one that is certain.
flaw(Written, Variance, item(_, _, _, Other), Across, Down, Flaw) :-
    tolerance(Share),
    term(Variance =< 0, IsCertain),
    term(Down * Down > Share * Written * Other, Varies),
    build(and, [IsCertain, Varies], IsImpossible),
    term(Across - Down, Gap),
    (   Gap == value(0)
    ->  Flaw = IsImpossible
    ;   term(Gap * Gap > Share * Share * Written * Other, IsLopsided),
        build(or, [IsLopsided, IsImpossible], Flaw)
    ).

normal(value(true), _, _, _) :- refuse(not_covariance).
normal(IsFlawed, Mean, Variance, apply(normal, [Mean, Deviation])) :-
    term(sqrt(max(0, Variance)), Root),
    build(if, [IsFlawed, fault(not_covariance, []), Root], Deviation).

gain(Variance, Covariance, Gain) :-
    (   Covariance == value(0)
    ->  Gain = Covariance
    ;   term(Variance > 0, IsUncertain),
        term(Covariance / Variance, Ratio),
        build(if, [IsUncertain, Ratio, value(0)], Gain)
    ).

updated(Innovation, Gain, item(Value, Dist, Mean0, Written), item(Value, Dist, Mean, Written)) :-
    term(Mean0 + Gain * Innovation, Mean).

complement_row(Across, Gain, Row0, Row) :-
    maplist(complement(Gain), Across, Row0, Row).

complement(Gain, Across, Entry0, Entry) :-
    term(Entry0 - Gain * Across, Entry).

% Arithmetic on internal terms. Like terms cancel, so that what is certain is seen to be.
term(Expression, Shared) :-
    (   rational(Expression)
    ->  Term = value(Expression)
    ;   Expression =.. [Name|Operands],
        memberchk(Name, [+, -, *, /, <, =<, >, max, sqrt])
    ->  maplist(term, Operands, Terms),
        simplified(Name, Terms, Term)
    ;   Term = Expression
    ),
    share(Term, Shared).
