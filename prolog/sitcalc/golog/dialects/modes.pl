:- module(sitcalc_modes,
          [ listed_by_prolog/4,         % +Theory, +Fluent, +Situation, -Atoms
            lists_itself/2              % +Theory, +Goal
          ]).
:- use_module(library(apply), [maplist/2]).
:- use_module('../../language/enumerate', [shares/2]).
:- use_module('../../theory/theory', [declares/3]).
:- use_module(notes, [noted/2]).

/** <module> Which successor state axioms list their relation when Prolog simply calls them

Most do: each argument gets its value from the action or from the state before any negation or test
looks at it. We follow every path through the clauses once, and bind to `known` what is sure to be
ground by then. This holds in states whose extensions are all ground.
*/

%!  listed_by_prolog(+Theory, +Fluent, +Situation, -Atoms) is semidet.
%   The true atoms of the relation that Fluent holds, perhaps with repeats, if it lists itself.
%   A clause is compiled for each relation, since this is done for every action of a history.
listed_by_prolog(Theory, Fluent, Situation, Atoms) :-
    Fluent = extension(Name, Arity),
    (   Theory:'$listed'(Name, Arity, Situation, Found)
    ->  Atoms = Found,
        Atoms \== unlisted
    ;   functor(Atom, Name, Arity),
        once(noted(Theory, relation(Atom, S, Goal, _, _))),
        (   lists_itself(Theory, Goal)
        ->  assertz(Theory:('$listed'(Name, Arity, S, All) :- findall(Atom, Goal, All)))
        ;   assertz(Theory:'$listed'(Name, Arity, _, unlisted))
        ),
        listed_by_prolog(Theory, Fluent, Situation, Atoms)
    ).

%!  lists_itself(+Theory, +Goal) is semidet.
%   Called with all arguments open but the situation, Goal's predicate gives all its true instances.
lists_itself(Theory, Goal) :-
    functor(Goal, Name, Arity),
    call_with_inference_limit(is_listing(Theory, [], Name/Arity), 2 000 000, Result),
    !,
    Result \== inference_limit_exceeded.

is_listing(_, Assumed, Predicate) :-
    memberchk(Predicate, Assumed),
    !.
is_listing(Theory, Assumed, Name/Arity) :-
    functor(Head, Name, Arity),
    \+ ( clause(Theory:Head, Body),
         Body \= (attvar(_), _),
         (   noted(Theory, relation(_, Situation, Head, _, _))
         ->  \+ atomic(Situation),
             known(Situation)
         ;   true
         ),
         path(Body, path(Theory, [Name/Arity|Assumed], Head), Outcome),
         ( Outcome == unsafe ; \+ ground(Head) )
       ).

known(Term) :-
    term_variables(Term, Variables),
    maplist(=(known), Variables).

% Outcome is `unsafe` for a path on which a goal that is not logical meets an open argument.
path(Goal, _, unsafe) :- ( var(Goal) ; Goal == ! ), !.
path((A, B), Path, Outcome) :-
    !,
    path(A, Path, First),
    (   First == unsafe
    ->  Outcome = unsafe
    ;   path(B, Path, Outcome)
    ).
path((A ; B), Path, Outcome) :-
    !,
    ( path(A, Path, Outcome) ; path(B, Path, Outcome) ).
path((If -> Then), Path, Outcome) :-
    Path = path(_, _, Head),
    \+ shares(If, Head),
    !,
    path((If, Then), Path, Outcome).
path(Goal, path(Theory, Assumed, Head), Outcome) :-
    (   grounds(Goal, Theory, Assumed)
    ->  known(Goal),
        Outcome = safe
    ;   ( shares(Goal, Head) ; Goal = (_ *-> _) )
    ->  Outcome = unsafe
    ;   Outcome = safe
    ).

grounds(A = B, _, _) :- !, once(( ground(A) ; ground(B) )).
grounds(_ is Expression, _, _) :- !, ground(Expression).
grounds(member(_, List), _, _) :- !, ground(List).
grounds(between(Low, High, _), _, _) :- !, ground(Low-High), High \== inf.
grounds(Goal, Theory, Assumed) :-
    \+ ground(Goal),
    declares(Theory, predicate, Goal),
    \+ ( noted(Theory, relation(_, S, Goal, _, _)), atomic(S), S \== known ),
    functor(Goal, Name, Arity),
    is_listing(Theory, Assumed, Name/Arity).
