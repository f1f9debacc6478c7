:- module(sitcalc_outcomes,
          [ outcomes/4,                 % +Theory, +Action, -Outcomes, -Informed
            drawn_part/2,               % +Drawn, -Part
            drawn_path/3,               % +Theory, +Action, -Path
            with_lists/2                % +Theory, ?Written
          ]).
:- use_module(library(apply), [foldl/5, maplist/2, maplist/3]).
:- use_module(library(lists), [member/2, select/3]).
:- use_module(library(pairs), [group_pairs_by_key/2]).
:- use_module('../theory/names', [is_written/2]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/theory', [axiom/4]).
:- use_module('../language/domains', [possible_values/3]).
:- use_module('../language/expand', [expand/4]).
:- use_module('../language/match', [holes/3, inspect/1, is_open/1, subterm/3]).
:- use_module('../language/terms', [leaves/2]).
:- use_module(actions, [action_form/3, declared/3]).
:- use_module(answers, [answer/5, agreed/4]).
:- autoload(multivariate, [scalar_outcomes/3]).

/** <module> The arguments of an action that nature chooses

An outcome is outcome(Value, Axiom): the term in a `noise` or `reading` argument, and its Dist.
*/

%!  outcomes(+Theory, +Action, -Outcomes, -Informed) is det.
%   Each of Outcomes mentions only earlier ones. Informed is Action with the possible values of its
%   hidden arguments noted, where they are few.
outcomes(Theory, Action, [], Action) :-
    \+ draws(Theory, Action, _),
    \+ is_open(Action),
    !.
outcomes(Theory, Action, Outcomes, Informed) :-
    findall(Path-Answer, drawn(Theory, Action, Path, Answer), Found),
    keysort(Found, Sorted),
    group_pairs_by_key(Sorted, Groups),
    maplist(outcome(Theory, Action), Groups, Whole),
    (   memberchk(outcome([_|_], _), Whole)
    ->  drawn_once(Action, Groups),
        scalar_outcomes(Action, Whole, Unordered)
    ;   Unordered = Whole
    ),
    in_order(Unordered, Outcomes),
    holes(Action, Informed, Holes),
    maplist(inform(Theory, Outcomes), Holes).

% Arguments are told apart by their paths, since two readings may well have the same value.
drawn(Theory, Action, Where, answer(Tests, axiom(Dist, Name, Place))) :-
    drawing(Theory, Action, Labelled, Argument, answer(Tests, axiom(Dist, Name, Place))),
    at(Place, drawn_at(Dist, Argument, Labelled, Where)).

drawing(Theory, Action, Labelled, Argument, Answer) :-
    draws(Theory, Action, Name),
    labelled(Action, [], Labelled),
    Head =.. [Name, Labelled, Argument, Expression],
    answer(Theory, Head, outcome, Expression, Answer).

drawn_at(Dist, Argument, Labelled, Where) :-
    (   dimension(Dist, Count)
    ->  (   is_list(Argument),
            length(Argument, Count)
        ->  maplist(argument_path(Labelled), Argument, Paths),
            Where = items(Paths)
        ;   throw(sitcalc(query, not_list_of(Count)))
        )
    ;   argument_path(Labelled, Argument, Where)
    ).

% The number of items that Dist draws, if it draws a list.
dimension(apply(multivariate_normal, [apply(list, Means), _]), Count) :-
    length(Means, Count).
dimension(apply(Choice, Terms), Count) :-
    memberchk(Choice, [if, case, mixture]),
    member(Term, Terms),
    dimension(Term, Count).

drawn_once(Action, Groups) :-
    (   select(items(Paths)-[answer(_, axiom(_, Name, First))|_], Groups, Others),
        select(Path, Paths, Rest),
        (   memberchk(Path, Rest),
            Second = First
        ;   member(Where-[answer(_, axiom(_, _, Second))|_], Others),
            ( Where = Path ; Where = items(More), memberchk(Path, More) )
        )
    ->  functor(Action, Functor, Arity),
        throw(sitcalc(Second, disagree(Name, Functor/Arity, First, Second)))
    ;   true
    ).

%!  drawn_part(+Drawn, -Part) is nondet.
%   Drawn, in the head of a `noise` or `reading`, is one argument or a list of them.
drawn_part(Drawn, Part) :-
    (   is_list(Drawn),
        Drawn \== []
    ->  member(Part, Drawn)
    ;   Part = Drawn
    ).

%!  drawn_path(+Theory, +Action, -Path) is nondet.
%   A `noise` or `reading` clause that may match Action draws its argument at Path.
drawn_path(Theory, Action, Path) :-
    member(Head, [noise(General, Y, _), reading(General, Y, _)]),
    axiom(Theory, Head, _, _),
    \+ General \= Action,
    drawn_part(Y, Part),
    subterm(General, Path, Argument),
    Argument == Part.

%!  with_lists(+Theory, ?Written) is det.
%   Bind each `_` of the action Written that stands for a list to a list of them.
with_lists(Theory, Written) :-
    (   compound(Written),
        \+ ground(Written),
        draws(Theory, Written, _),
        is_written(Theory, multivariate_normal),
        unlisted(Theory, Written, Path, Count)
    ->  once(subterm(Written, Path, Blank)),
        length(Blank, Count),
        with_lists(Theory, Written)
    ;   true
    ).

% The head shows the list, or else the Dist does.
unlisted(Theory, Written, Path, Count) :-
    member(Head, [noise(General, _, _), reading(General, _, _)]),
    axiom(Theory, Head, _, _),
    \+ General \= Written,
    is_blank(Written, Path),
    subterm(General, Path, List),
    is_list(List),
    arg(2, Head, Drawn),
    List == Drawn,
    length(List, Count).
unlisted(Theory, Written, Path, Count) :-
    copy_term(Written, Copy),
    action_form(Theory, Copy, Action),
    declared(Theory, Action, _),
    drawing(Theory, Action, Labelled, Argument, answer(_, axiom(Dist, _, _))),
    subsumes_term('$term'(item(_, hidden(_, _))), Argument),
    dimension(Dist, Count),
    argument_path(Labelled, Argument, Path).

is_blank(Written, Path) :-
    subterm(Written, Path, Blank),
    var(Blank).

draws(Theory, Action, Name) :-
    functor(Action, Functor, Arity),
    functor(General, Functor, Arity),
    (   \+ \+ axiom(Theory, noise(General, _, _), _, _),
        Name = noise
    ;   \+ \+ axiom(Theory, reading(General, _, _), _, _),
        Name = reading
    ).

labelled(Term, Path, Labelled) :-
    (   Term = '$term'(Open)
    ->  Labelled = '$term'(item(Path, Open))
    ;   compound(Term)
    ->  Term =.. [Name|Arguments],
        foldl(labelled_argument(Path), Arguments, Labels, 1, _),
        Labelled =.. [Name|Labels]
    ;   ( Path == [] ; Term == [] )
    ->  Labelled = Term
    ;   Labelled = '$term'(item(Path, value(Term)))
    ).

labelled_argument(Path, Argument, Labelled, N, Next) :-
    labelled(Argument, [N|Path], Labelled),
    Next is N + 1.

argument_path(Labelled, Argument, Path) :-
    (   subterm(Labelled, Found, Subterm),
        Subterm == Argument
    ->  Path = Found
    ;   refuse(not_argument(Argument))
    ).

outcome(Theory, Action, Where-Answers, outcome(Value, Axiom)) :-
    (   Where = items(Paths)
    ->  maplist(value_at(Theory, Action), Paths, Value)
    ;   value_at(Theory, Action, Where, Value)
    ),
    (   memberchk(answer([], axiom(_, noise, _)), Answers),
        memberchk(answer([], axiom(_, reading, Place)), Answers)
    ->  throw(sitcalc(Place, seen_and_hidden))
    ;   true
    ),
    functor(Action, Name, Arity),
    agreed(Answers, Name/Arity, fault(no_distribution(Name/Arity), []), Axiom).

value_at(Theory, Action, Path, Value) :-
    once(subterm(Action, Path, Argument)),
    (   Argument = '$term'(Value)
    ->  true
    ;   holes(Argument, _, [_-Open|_])
    ->  inspect([Open]),
        refuse(partly_hidden(Argument))
    ;   expand(scope(Theory, axiom, 0), value, Argument, Value),
        leaves(Value, Leaves),
        \+ memberchk(fluent(_), Leaves)
    ->  true
    ;   refuse(fluent_argument(Argument))
    ).

in_order([], []) :- !.
in_order(Outcomes, [First|Rest]) :-
    (   select(First, Outcomes, Others),
        First = outcome(_, axiom(Dist, _, _)),
        leaves(Dist, Leaves),
        \+ ( member(hidden(Name, _), Leaves), memberchk(outcome(hidden(Name, _), _), Outcomes) )
    ->  in_order(Others, Rest)
    ;   Outcomes = [outcome(_, axiom(_, _, Place))|_],
        throw(sitcalc(Place, outcome_cycle))
    ).

inform(Theory, Outcomes, '$term'(Informed)-Term) :-
    (   Term \= hidden(_, _)
    ->  Informed = Term
    ;   memberchk(outcome(Term, axiom(Dist, _, _)), Outcomes)
    ->  (   possible_values(Theory, Dist, Values)
        ->  Term = hidden(Name, _),
            Informed = hidden(Name, Values)
        ;   Informed = Term
        )
    ;   refuse(not_outcome)
    ).
