:- module(sitcalc_match,
          [ applies/4,                  % +Theory, +Head, -Tests, -Place
            first_applies/4,            % +Theory, +Head, -Tests, -Place
            holes/3,                    % +Term, -Skeleton, -Holes
            equations/3,                % +Theory, +Holes, -Tests
            inspect/1,                  % +Terms
            is_open/1,                  % +Term
            bare/2,                     % +Term, -Bare
            call_known/2,               % +Theory, +Goal
            inspect_holes/1,            % +Holes
            subterm/3,                  % +Term, ?Path, ?Subterm
            constant_term/3,            % +Theory, +Constant, -Term
            number_argument/3,          % +Theory, +Number, -Argument
            approximate/2               % +Term, -Number
          ]).
:- use_module(library(apply), [foldl/4, maplist/2, maplist/3]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module(library(pairs), [pairs_values/2]).
:- use_module('../theory/irrationals', [irrational/4, snapped/3]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/syntax', [exact/2]).
:- use_module('../theory/theory', [axiom/5, has_axioms/2, map_goals/3]).
:- use_module(terms, [build/3, leaves/2, part/2]).
:- use_module(values, [computed/3]).

/** <module> Matching clause heads against terms that are partly unknown

In an action, or the arguments of a table, '$term'(T) stands where the internal term T is not a
known constant. A variable of the head takes it as it is. A constant of the head turns it into a
test, which is how `ssa(wet, pour(spill), true)` comes to apply in just some worlds.

A slot is never tested: we throw inspected(Slots), and Python asks again with those numbers given.
*/

%!  applies(+Theory, +Head, -Tests, -Place) is nondet.
%   The axiom at Place gives this instance of Head in the worlds where all Tests hold.
%   A cut hides later clauses in the worlds where its own clause applies.
applies(Theory, Head, Tests, Place) :-
    applies(Theory, Head, cuts([]), Tests, Place).

%!  first_applies(+Theory, +Head, -Tests, -Place) is nondet.
%   As applies/4, but only up to the first clause that applies in all worlds.
first_applies(Theory, Head, Tests, Place) :-
    Cuts = cuts([]),
    applies(Theory, Head, Cuts, Tests, Place),
    (   Tests == []
    ->  note_cut(Cuts, [])
    ;   true
    ).

% Cuts holds the tests that no earlier clause has cut.
applies(Theory, Head, Cuts, Tests, Place) :-
    has_axioms(Theory, Head),
    holes(Head, Skeleton, Holes),
    axiom(Theory, Skeleton, Body, OnCut, Place),
    arg(1, Cuts, Earlier),
    (   Earlier = [value(false)|_]
    ->  !,
        fail
    ;   Holes == []
    ->  Own = []
    ;   at(Place, foldl(fill, Holes, Own, []))
    ),
    (   Body == true
    ->  true
    ;   OnCut = sitcalc_match:note_cut(Cuts, Own),
        at(Place, run(Holes, Theory, Body))
    ),
    append(Own, Earlier, Tests).

note_cut(Cuts, Tests) :-
    build(and, Tests, Applies),
    build(not, [Applies], Otherwise),
    arg(1, Cuts, Earlier),
    nb_setarg(1, Cuts, [Otherwise|Earlier]).

%!  holes(+Term, -Skeleton, -Holes) is det.
%   Skeleton has a fresh variable for each '$term'(T) of Term, and Holes are pairs Variable-T.
holes(Term, Skeleton, Holes) :-
    holes(Term, Skeleton, Holes, []).

holes(Term, Skeleton, Holes, Rest) :-
    (   \+ compound(Term)
    ->  Skeleton = Term,
        Holes = Rest
    ;   Term = '$term'(Open)
    ->  Holes = [Skeleton-Open|Rest]
    ;   Term =.. [Name|Arguments],
        holes_in(Arguments, Skeletons, Holes, Rest),
        Skeleton =.. [Name|Skeletons]
    ).

holes_in([], [], Rest, Rest).
holes_in([Term|Terms], [Skeleton|Skeletons], Holes, Rest) :-
    (   compound(Term)
    ->  holes(Term, Skeleton, Holes, Middle)
    ;   Skeleton = Term,
        Holes = Middle
    ),
    holes_in(Terms, Skeletons, Middle, Rest).

%!  is_open(+Term) is semidet.
is_open(Term) :-
    compound(Term),
    (   Term = '$term'(_)
    ->  true
    ;   arg(_, Term, Argument),
        is_open(Argument)
    ->  true
    ).

%!  subterm(+Term, ?Path, ?Subterm) is nondet.
%   Path lists the argument numbers that lead to Subterm, never into an open term.
subterm(Term, [], Term).
subterm(Term, [N|Path], Subterm) :-
    compound(Term),
    Term \= '$term'(_),
    arg(N, Term, Argument),
    subterm(Argument, Path, Subterm).

%!  bare(+Term, -Bare) is det.
%   Drop the label item(Path, Term), by which outcomes.pl follows an argument through a body.
bare(item(_, Term), Term) :- !.
bare(Term, Term).

fill(Pattern-Term, Tests, Tests) :-
    var(Pattern),
    !,
    Pattern = '$term'(Term).
fill(Constant-fluent(F), [apply(=, [fluent(F), value(Constant)])|Rest], Rest) :-
    atomic(Constant),
    !.
fill(Pattern-Labelled, Tests, Rest) :-
    bare(Labelled, Term),
    required(Pattern, Term, Required),
    inspect([Term, Required]),
    build(=, [Term, Required], Test),
    Test \== value(false),
    (   Test == value(true)
    ->  Tests = Rest
    ;   Tests = [Test|Rest]
    ).

required('$term'(Labelled), _, Term) :- !, bare(Labelled, Term).
required(Pattern, slot(_), value(Pattern)) :- !, rational(Pattern).
required(Pattern, _, value(Pattern)) :- ground(Pattern), \+ is_open(Pattern), !.
required(Pattern, value(Value), value(Value)) :- !, Pattern = Value.
required(Pattern, hidden(_, Values), value(Pattern)) :- is_list(Values), !, member(Pattern, Values).
required(Pattern, Term, _) :- leaves(Term, Leaves), varies(Leaves), refuse(takes_apart(Pattern)).

varies(Leaves) :- ( memberchk(fluent(_), Leaves) ; memberchk(hidden(_, _), Leaves) ).

%!  equations(+Theory, +Holes, -Tests) is det.
%   The tests that each hole has the constant to which its variable is now bound.
equations(Theory, Holes, Tests) :-
    maplist(equation(Theory), Holes, Tests).

equation(Theory, Value-Labelled, apply(=, [Term, Constant])) :-
    bare(Labelled, Term),
    constant_term(Theory, Value, Constant).

%!  constant_term(+Theory, +Constant, -Term) is det.
%   The internal term for a constant that plain Prolog has given.
constant_term(Theory, Constant, Term) :-
    (   rational(Constant),
        irrational(Theory, Constant, _, Exact)
    ->  Term = Exact
    ;   Term = value(Constant)
    ).

%!  number_argument(+Theory, +Number, -Argument) is det.
number_argument(Theory, Number, Argument) :-
    (   irrational(Theory, Number, _, Exact)
    ->  Argument = '$term'(Exact)
    ;   Argument = Number
    ).

%!  inspect(+Terms) is det.
%   Ask for the numbers of the slots, if they alone decide one of Terms.
inspect([]) :- !.
inspect(Terms) :-
    findall(N,
            ( member(Labelled, Terms),
              bare(Labelled, Term),
              leaves(Term, Leaves),
              maplist(slot_number, Leaves, Numbers),
              member(N, Numbers)
            ),
            Found),
    (   Found == []
    ->  true
    ;   sort(Found, Slots),
        throw(inspected(Slots))
    ).

slot_number(slot(N), N).

%!  inspect_holes(+Holes) is det.
inspect_holes(Holes) :-
    pairs_values(Holes, Terms),
    inspect(Terms).

run([], Theory, Body) :-
    !,
    Theory:Body.
run(_, Theory, Body) :-
    map_goals(guarded(Theory), Body, Guarded),
    call(Guarded).

guarded(Theory, Goal, Guarded) :-
    (   subsumes_term(!, Goal)
    ->  Guarded = !
    ;   subsumes_term(call(sitcalc_match:_), Goal)
    ->  Guarded = Goal
    ;   Guarded = call_known(Theory, Goal)
    ).

%!  call_known(+Theory, +Goal) is nondet.
%   Call a goal of a body, which may pass open terms along but not look at them.
call_known(Theory, Goal) :-
    (   ( \+ is_open(Goal) ; is_blind(Goal) )
    ->  Theory:Goal
    ;   asks_for_number(Goal)
    ->  true
    ;   holes(Goal, Known, Holes),
        findall(Term, member(_-Term, Holes), Terms),
        inspect(Terms),
        maplist(reveal(Theory), Holes),
        Theory:Known
    ).

is_blind(A = B) :- ( var(A) ; var(B) ).
is_blind(is_list(_)).
is_blind(length(_, Length)) :- \+ is_open(Length).
is_blind(member(Item, _)) :- is_pattern(Item).
is_blind(last(_, Item)) :- is_pattern(Item).
is_blind(nth0(Index, _, Item)) :- \+ is_open(Index), is_pattern(Item).
is_blind(nth1(Index, _, Item)) :- \+ is_open(Index), is_pattern(Item).

is_pattern(Item) :- var(Item), !.
is_pattern(Item) :-
    compound(Item),
    compound_name_arguments(Item, _, Arguments),
    term_variables(Arguments, Variables),
    Variables == Arguments.

asks_for_number(Goal) :-
    Goal =.. [Test, '$term'(Labelled)],
    memberchk(Test, [number, float, rational, atomic, nonvar, ground]),
    bare(Labelled, Term),
    leaves(Term, Leaves),
    \+ Term = value(_),
    forall(member(Leaf, Leaves), memberchk(Leaf, [slot(_), parameter(_)])).

reveal(Theory, Value-Labelled) :-
    bare(Labelled, Term),
    (   Term = value(Value)
    ->  true
    ;   approximate(Term, Number)
    ->  snapped(Theory, Number, Value)
    ;   leaves(Term, Leaves),
        refuse(body_reads(Leaves))
    ).

%!  approximate(+Term, -Number) is semidet.
%   A constant such as pi / 2 reaches a body as the nearest decimal. So does a huge power.
approximate(value(Number), Number).
approximate(part(Id), Number) :- part(Id, Term), approximate(Term, Number).
approximate(apply(if, [If, Then, Else]), Number) :-
    !,
    approximate(If, Truth),
    ( Truth == true -> approximate(Then, Number) ; approximate(Else, Number) ).
approximate(apply(Operator, Terms), Number) :-
    maplist(approximate, Terms, Numbers),
    (   computed(Operator, Numbers, Number)
    ->  true
    ;   (   Operator-Numbers = (**)-[Base, Exponent],
            abs(numerator(Exponent)) > 1000
        ->  Expression = float(Base) ** float(Exponent)
        ;   Expression =.. [Operator|Numbers]
        ),
        Float is Expression,
        exact(Float, Number)
    ).
