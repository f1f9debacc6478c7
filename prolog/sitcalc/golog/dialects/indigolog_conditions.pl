:- module(sitcalc_indigolog_conditions,
          [ initial_value/3,            % +Theory, +Fluent, -Value
            has_two_values/2            % +Theory, +Condition
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, append/3, list_to_set/2, member/2, reverse/2]).
:- use_module(library(pairs), [pairs_values/2]).
:- use_module('../../language/functions', [function/3]).
:- use_module('../../language/fluents', [fluent_instances/3]).
:- use_module('../../language/match', [holes/3, inspect/1, is_open/1, bare/2]).
:- use_module('../../language/terms', [build/3]).
:- use_module('../../language/match', [subterm/3]).
:- use_module('../../theory/problems', [refuse/1]).
:- use_module('../../theory/syntax', [exact/2]).
:- use_module('../../theory/theory', [declares/3, declared_name/4, body_goal/2]).
:- use_module('../syntax', [connected/3]).
:- use_module(conditions, [among/3, packed/2]).
:- use_module(indigolog_values,
              [ history_state/2, values/4, shown_value/4, abbreviates/3, is_about_history/2,
                is_prolog_goal/2, with_values/4
              ]).
:- use_module(notes, [noted/2]).

/** <module> IndiGolog's conditions, as terms over the fluents that they read

Some conditions need more than one value for each fluent that can be listed. In a theory with one
world they read the fluent '$history' instead, which has all the actions so far.
*/

:- multifile sitcalc_conditions:proof/4, sitcalc_conditions:reads/4, sitcalc_conditions:state/3,
             sitcalc_conditions:run/4.

%!  initial_value(+Theory, +Fluent, -Value) is det.
initial_value(Theory, F, Value) :-
    history_state([], State),
    shown_value(Theory, F, State, Value).

sitcalc_conditions:state(indigolog, Pairs, State) :-
    (   Pairs = ['$history'-Actions]
    ->  history_state(Actions, State)
    ;   State = values(Pairs)
    ).

sitcalc_conditions:run(recorded(Action), _, [_-Actions], History) :-
    packed([Action|Actions], History).

% The fluents that a job may read: every instance of those that its condition mentions.

sitcalc_conditions:reads(indigolog, _, recorded(_), ['$history']).
sitcalc_conditions:reads(indigolog, Theory, Job, Fluents) :-
    memberchk(Job, [holds(Condition), first(_, Condition, _), all(_, Condition)]),
    findall(F, mentioned(Theory, Condition, [], _, F), Patterns),
    (   \+ needs_history(Theory, Condition),
        maplist(fluent_instances(Theory), Patterns, Lists)
    ->  append(Lists, All),
        list_to_set(All, Fluents)
    ;   declared_name(Theory, option, one_world, 0)
    ->  Fluents = ['$history']
    ;   member(F, Patterns),
        \+ fluent_instances(Theory, F, _)
    ->  refuse(unlisted_reads(F))
    ).

% A rel_fluent without a value is false in the theory language, and fails any goal that it is in.
needs_history(Theory, Condition) :-
    declared_name(Theory, option, one_world, 0),
    (   atom_in(Theory, Condition, [], Atom),
        is_about_history(Theory, Atom)
    ;   mentioned(Theory, Condition, [], inside, F),
        \+ \+ catch(Theory:rel_fluent(F), error(_, _), true),
        \+ starts(Theory, F, [_])
    ;   has_two_values(Theory, Condition)
    ),
    !.

%!  has_two_values(+Theory, +Condition) is semidet.
%   Condition mentions a fluent to which the plain interpreter gives several values at the start.
has_two_values(Theory, Condition) :-
    noted(Theory, interpreter(plain)),
    declared_name(Theory, option, one_world, 0),
    mentioned(Theory, Condition, [], _, Pattern),
    fluent_instances(Theory, Pattern, Fluents),
    history_state([], State),
    member(F, Fluents),
    values(Theory, F, State, [_, _|_]),
    !.

starts(Theory, Pattern, Values) :-
    \+ clause(Theory:forget(_, Pattern), _),
    fluent_instances(Theory, Pattern, Fluents),
    history_state([], State),
    forall(member(F, Fluents), values(Theory, F, State, Values)).

% Where is `alone` for a fluent that is an atomic condition, and else `inside`.
mentioned(Theory, Condition, Above, Where, F) :-
    atom_in(Theory, Condition, Above, Atom),
    subterm(Atom, Path, Part),
    callable(Part),
    declares(Theory, fluent, Part),
    ( Path == [] -> Where = alone ; Where = inside ),
    Part =.. [Name|Written],
    maplist(known_argument(Theory), Written, Arguments),
    F =.. [Name|Arguments].

% A procedure that calls itself is followed once more, with any arguments.
atom_in(Theory, Condition, Above, Atom) :-
    nonvar(Condition),
    (   \+ is_prolog_goal(Theory, Condition),
        connected(=, Condition, Parts)
    ->  body_goal(Parts, Part),
        arg(1, Part, Inner),
        atom_in(Theory, Inner, Above, Atom)
    ;   abbreviation(Theory, Condition, Above, Inner, Below)
    *-> atom_in(Theory, Inner, Below, Atom)
    ;   Atom = Condition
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
    ;   catch(catch(abbreviates(Theory, Call, Condition), error(_, _), true), sitcalc(_, _), true)
    ).

known_argument(Theory, Written, Argument) :-
    (   subterm(Written, _, Part),
        callable(Part),
        declares(Theory, fluent, Part)
    ->  true
    ;   is_open(Written)
    ->  true
    ;   Argument = Written
    ).

% Unfolding. A variable may be bound to '$term'(T), where T is a term about the state.

sitcalc_conditions:proof(indigolog, Theory, Condition, Guards) :-
    (   needs_history(Theory, Condition)
    ->  throw(not_unfolded)
    ;   catch(guards(Theory, Condition, Guards), open_fluent(F), cannot_unfold(F))
    ).

guards(Theory, Condition, Guards) :-
    Found = guards([]),
    proof(Theory, Found, Condition),
    arg(1, Found, Latest),
    reverse(Latest, Guards).

guarded(Found, Guards) :-
    arg(1, Found, Earlier),
    reverse(Guards, Latest),
    append(Latest, Earlier, All),
    setarg(1, Found, All).

proof(_, _, Condition) :- var(Condition), !, throw(not_unfolded).
proof(Theory, Found, Condition) :-
    is_prolog_goal(Theory, Condition),
    !,
    with_values(Theory, symbolic, Condition, Goal),
    have_values(Theory, Goal, Guards),
    guarded(Found, Guards),
    ( connected(part_proof(Theory, Found), Goal, Proof) -> call(Proof) ; throw(not_unfolded) ).
proof(Theory, Found, Condition) :-
    connected(part_proof(Theory, Found), Condition, Proof),
    !,
    call(Proof).
proof(Theory, _, '$among'(Member, Domain)) :-
    !,
    among(Theory, Member, Domain).
proof(Theory, _, Atom) :-
    (   is_about_history(Theory, Atom)
    ->  throw(not_unfolded)
    ;   is_open(Atom),
        has_body(Theory, Atom)
    ->  cannot_unfold(Atom)
    ).
proof(Theory, Found, Atom) :-
    (   abbreviates(Theory, Atom, Condition)
    *-> proof(Theory, Found, Condition)
    ;   with_values(Theory, symbolic, Atom, Goal),
        goal_proof(Goal, Theory, Guards),
        guarded(Found, Guards)
    ).

part_proof(Theory, Found, holds(P), proof(Theory, Found, P)).
part_proof(Theory, Found, fails(P), refuted(Theory, Found, P)).

refuted(Theory, Found, P) :-
    findall(Proof, ( guards(Theory, P, Parts), build(and, Parts, Proof) ), Proofs),
    build(or, Proofs, Proved),
    build(not, [Proved], Guard),
    Guard \== value(false),
    guarded(Found, [Guard]).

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

goal_proof(Goal, Theory, Guards) :-
    (   \+ is_open(Goal)
    ->  Theory:Goal,
        Guards = []
    ;   have_values(Theory, Goal, Valued),
        (   open_goal(Goal, Tests, [])
        ->  append(Valued, Tests, Guards)
        ;   cannot_unfold(Goal)
        )
    ).

have_values(Theory, Goal, Guards) :-
    holes(Goal, _, Holes),
    findall(apply(\=, [fluent(F), value(no_value)]),
            ( member(_-fluent(F), Holes), may_lack_value(Theory, F) ),
            Guards).

may_lack_value(Theory, F) :-
    \+ Theory:rel_fluent(F),
    \+ \+ noted(Theory, fluent(F)),
    (   \+ \+ clause(Theory:forget(_, F), _)
    ->  true
    ;   initial_value(Theory, F, no_value),
        \+ ( member(Head, [prior(F, _), initially(F, _), fluent(F, _)]), Theory:Head )
    ).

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
