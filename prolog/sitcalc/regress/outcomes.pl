:- module(sitcalc_outcomes,
          [ outcomes/4                  % +Theory, +Action, -Outcomes, -Informed
          ]).
:- use_module(library(apply), [foldl/5, maplist/2, maplist/3]).
:- use_module(library(lists), [member/2, select/3]).
:- use_module(library(pairs), [group_pairs_by_key/2]).
:- use_module(actions, [subterm/3]).
:- use_module(answers, [answer/5, agreed/4]).
:- use_module('../language/domains', [possible_values/3]).
:- use_module('../language/expand', [expand/4, expand_axiom/5]).
:- use_module('../language/match', [applies/4, holes/3, inspect/1, is_open/1]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../language/terms', [leaves/2]).
:- use_module('../theory/theory', [axiom/4, axiom/5]).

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
    maplist(outcome(Theory, Action), Groups, Unordered),
    in_order(Unordered, Outcomes),
    holes(Action, Informed, Holes),
    maplist(inform(Theory, Outcomes), Holes).

% Arguments are told apart by their paths, since two readings may well have the same value.
drawn(Theory, Action, Path, answer(Tests, axiom(Dist, Name, Place))) :-
    draws(Theory, Action, Name),
    labelled(Action, [], Labelled),
    Head =.. [Name, Labelled, Argument, Expression],
    applies(Theory, Head, Tests, Place),
    at(Place, argument_path(Argument, Labelled, Path)),
    expand_axiom(Theory, dist, Expression, Place, Dist).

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

argument_path(Argument, Labelled, Path) :-
    (   subterm(Labelled, Found, Subterm),
        Subterm == Argument
    ->  Path = Found
    ;   refuse(not_argument(Argument))
    ).

outcome(Theory, Action, Path-Answers, outcome(Value, Axiom)) :-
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
    ),
    (   memberchk(answer([], axiom(_, noise, _)), Answers),
        memberchk(answer([], axiom(_, reading, Place)), Answers)
    ->  throw(sitcalc(Place, seen_and_hidden))
    ;   true
    ),
    functor(Action, Name, Arity),
    agreed(Answers, Name/Arity, fault(no_distribution(Name/Arity), []), Axiom).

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
