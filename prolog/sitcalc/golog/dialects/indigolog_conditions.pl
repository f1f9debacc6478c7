:- module(sitcalc_indigolog_conditions,
          [ initial_value/3             % +Theory, +Fluent, -Value
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, append/3, list_to_set/2, member/2]).
:- use_module(library(pairs), [pairs_values/2]).
:- use_module('../../regress/actions', [subterm/3]).
:- use_module('../../language/expand', [function/3]).
:- use_module('../syntax', [connective/2, bound/4]).
:- use_module('../../language/lookup', [fluent_declaration/4, fluent_instances/3]).
:- use_module('../../language/match', [holes/3, inspect/1, is_open/1, bare/2]).
:- use_module('../../theory/problems', [refuse/1]).
:- use_module('../../theory/syntax', [exact/2]).
:- use_module('../../language/terms', [build/3]).
:- use_module('../../theory/theory', [declares/3]).
:- use_module(conditions, [condition_goal/4, condition_atom/2, among/3]).
:- use_module(notes, [noted/2, own/2]).
:- autoload(indigolog, [value_after/4]).

/** <module> IndiGolog's conditions

An atomic condition is a procedure, or else a Prolog goal in which each fluent stands for its value.
A state is values(FluentValuePairs), history(Actions), or `symbolic` for unfolding.
*/

:- multifile sitcalc_conditions:atom_goal/5, sitcalc_conditions:proof/4, sitcalc_conditions:reads/4,
             sitcalc_conditions:state/3.

%!  initial_value(+Theory, +Fluent, -Value) is det.
initial_value(Theory, F, Value) :-
    (   Theory:'own initially'(F, Written)
    ->  must_be(ground, Written),
        exact(Written, Value)
    ;   Theory:rel_fluent(F)
    ->  Value = false
    ;   Value = no_value
    ).

sitcalc_conditions:state(indigolog, Pairs, values(Pairs)).

sitcalc_conditions:atom_goal(indigolog, Theory, Atom, State,
                             sitcalc_indigolog_conditions:atom_holds(Theory, Atom, State)).

:- public atom_holds/3.

atom_holds(Theory, Atom, State) :-
    (   abbreviates(Theory, Atom, Condition)
    *-> condition_goal(Theory, Condition, State, Goal)
    ;   with_values(Theory, State, Atom, Goal)
    ),
    Theory:Goal.

abbreviates(Theory, '$primitive'(Action), true) :- !, Theory:prim_action(Action).
abbreviates(Theory, poss(Action), Condition) :-
    !,
    (   Theory:poss(Action, Written),
        ( Written = '$holds'(Condition) ; Written == true, Condition = true )
    ;   Condition = false
    ).
abbreviates(Theory, Atom, Condition) :-
    Theory:proc(Atom, Condition).

% Fluents are replaced from the inside out. One with variables stands for each of its instances.
with_values(Theory, State, Written, Term) :-
    (   ( \+ callable(Written) ; Written = '$term'(_) )
    ->  Term = Written
    ;   Written =.. [Name|Parts],
        maplist(with_values(Theory, State), Parts, Arguments),
        F =.. [Name|Arguments],
        (   \+ declares(Theory, fluent, F)
        ->  Term = F
        ;   is_open(F)
        ->  cannot_unfold(F)
        ;   instance(Theory, F)
        *-> value(State, Theory, F, Term),
            Term \== no_value
        ;   Term = F
        )
    ).

instance(Theory, F) :-
    (   ground(F)
    ->  fluent_declaration(Theory, F, _, _)
    ;   instances(Theory, F, Fluents),
        member(F, Fluents)
    ).

instances(Theory, Pattern, Fluents) :-
    (   fluent_instances(Theory, Pattern, Listed)
    ->  Fluents = Listed
    ;   refuse(unlisted_reads(Pattern))
    ).

value(values(Pairs), _, F, Value) :- memberchk(F-Found, Pairs), Value = Found.
value(history(Actions), Theory, F, Value) :- value_after(Theory, F, Actions, Value).
value(symbolic, _, F, '$term'(fluent(F))).

% The fluents that a job may read: every instance of those that its condition mentions.

sitcalc_conditions:reads(indigolog, Theory, Job, Fluents) :-
    memberchk(Job, [holds(Condition), first(_, Condition, _), all(_, Condition)]),
    findall(Instances,
            ( mentioned_fluent(Theory, Condition, [], F), instances(Theory, F, Instances) ),
            Lists),
    append(Lists, All),
    list_to_set(All, Fluents).

% A procedure that calls itself is followed once more, with any arguments.
mentioned_fluent(Theory, Condition, Above, F) :-
    condition_atom(Condition, Atom),
    (   var(Atom)
    ->  true
    ;   abbreviation(Theory, Atom, Above, Inner, Below)
    *-> mentioned_fluent(Theory, Inner, Below, F)
    ;   subterm(Atom, _, Part),
        callable(Part),
        declares(Theory, fluent, Part),
        Part =.. [Name|Written],
        maplist(known_argument(Theory), Written, Arguments),
        F =.. [Name|Arguments]
    ).

abbreviation(Theory, Atom, Above, Condition, [Name/Arity|Above]) :-
    functor(Atom, Name, Arity),
    (   append(_, [Name/Arity|Earlier], Above)
    ->  functor(Call, Name, Arity)
    ;   Call-Earlier = Atom-[]
    ),
    (   Call = '$primitive'(_)
    ->  Condition = true
    ;   memberchk(Name/Arity, Earlier)
    ->  Condition = true
    ;   catch(abbreviates(Theory, Call, Condition), error(_, _), true)
    ).

known_argument(Theory, Written, Argument) :-
    (   subterm(Written, _, Part),
        callable(Part),
        declares(Theory, fluent, Part)
    ->  true
    ;   Argument = Written
    ).

% Unfolding. A variable may be bound to '$term'(T), where T is a term about the state.

sitcalc_conditions:proof(indigolog, Theory, Condition, Guards) :-
    proof(Condition, Theory, Guards, []).

proof(Condition, _, _, _) :- var(Condition), !, throw(not_unfolded).
proof(Condition, Theory, Guards, Rest) :-
    connective(Condition, Plain),
    !,
    plain_proof(Plain, Theory, Guards, Rest).
proof('$among'(Member, Domain), Theory, Rest, Rest) :-
    !,
    among(Theory, Member, Domain).
proof(Atom, Theory, _, _) :-
    is_open(Atom),
    has_body(Theory, Atom),
    !,
    cannot_unfold(Atom).
proof(Atom, Theory, Guards, Rest) :-
    (   abbreviates(Theory, Atom, Condition)
    *-> proof(Condition, Theory, Guards, Rest)
    ;   with_values(Theory, symbolic, Atom, Goal),
        goal_proof(Goal, Theory, Guards, Rest)
    ).

% The head or the body of such a procedure might look at an argument that is not known yet.
has_body(Theory, Atom) :-
    functor(Atom, Name, Arity),
    functor(Head, Name, Arity),
    (   Name == poss
    ;   clause(Theory:proc(Head, _), Body),
        \+ ( Body == true, is_most_general_term(Head) )
    ).

% It may go better once the numbers in the action are known.
cannot_unfold(Term) :-
    holes(Term, _, Holes),
    pairs_values(Holes, Open),
    inspect(Open),
    throw(not_unfolded).

plain_proof(and(P, Q), Theory, Guards, Rest) :-
    proof(P, Theory, Guards, Middle),
    proof(Q, Theory, Middle, Rest).
plain_proof(or(P, Q), Theory, Guards, Rest) :-
    ( proof(P, Theory, Guards, Rest) ; proof(Q, Theory, Guards, Rest) ).
plain_proof(some(Names, P), Theory, Guards, Rest) :-
    bound(Names, P, _, Instance),
    proof(Instance, Theory, Guards, Rest).
plain_proof(not(P), Theory, [Guard|Rest], Rest) :-
    findall(Proof, ( proof(P, Theory, Parts, []), build(and, Parts, Proof) ), Proofs),
    build(or, Proofs, Proved),
    build(not, [Proved], Guard),
    Guard \== value(false).

goal_proof(Goal, Theory, Guards, Rest) :-
    (   \+ is_open(Goal)
    ->  Theory:Goal,
        Guards = Rest
    ;   holes(Goal, _, Holes),
        findall(apply(\=, [fluent(F), value(no_value)]),
                ( member(_-fluent(F), Holes), may_lack_value(Theory, F) ),
                Guards,
                Tests),
        (   open_goal(Goal, Found, Rest)
        ->  Tests = Found
        ;   cannot_unfold(Goal)
        )
    ).

may_lack_value(Theory, F) :-
    initial_value(Theory, F, no_value),
    noted(Theory, fluent(F)),
    \+ ( member(Head, [prior(F, _), initially(F, _), fluent(F, _)]), Theory:Head ).

open_goal('$term'(Labelled), [Test|Rest], Rest) :-
    bare(Labelled, Term),
    build(=, [Term, value(true)], Test).
open_goal(Left = Right, Rest, Rest) :-
    ( var(Left), operand(Right, _) ; var(Right), operand(Left, _) ),
    Left = Right.
open_goal(Left is Right, Rest, Rest) :-
    var(Left),
    number_term(Right, Term),
    Left = '$term'(Term).
open_goal(Goal, [Test|Rest], Rest) :-
    Goal =.. [Name, Left, Right],
    comparison(Name, Operator, LeftKind, RightKind),
    call(LeftKind, Left, A),
    call(RightKind, Right, B),
    build(Operator, [A, B], Test).

comparison(=, =, operand, operand).
comparison(==, =, operand, operand).
comparison(\=, \=, operand, operand).
comparison(\==, \=, operand, operand).
comparison(is, =, operand, number_term).
comparison(=:=, =, number_term, number_term).
comparison(=\=, \=, number_term, number_term).
comparison(Name, Name, number_term, number_term) :- memberchk(Name, [<, =<, >, >=]).

operand(Written, Term) :-
    ground(Written),
    (   Written = '$term'(Labelled)
    ->  bare(Labelled, Term)
    ;   \+ is_open(Written),
        exact(Written, Value),
        Term = value(Value)
    ).

% Only what means the same in Prolog as in the theory language: `//`, for one, does not.
number_term(Written, Term) :-
    (   ( number(Written) ; subsumes_term('$term'(_), Written) )
    ->  operand(Written, Term)
    ;   callable(Written),
        Written =.. [Name|Parts],
        length(Parts, Arity),
        function(Name, Arity, Operator),
        Operator \== (//),
        maplist(number_term, Parts, Terms),
        build(Operator, Terms, Term)
    ).
