:- module(sitcalc_golog_tests,
          [ surely/2,                   % +Context, ?Condition
            possibly/2,                 % +Context, ?Condition
            decided/3,                  % +Context, ?Condition, -Truth
            known_value/3               % +Context, +Expression, -Value
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, list_to_set/2, member/2]).
:- use_module(library(solution_sequences), [distinct/2]).
:- use_module('../regress/actions', [subterm/3]).
:- use_module('../language/enumerate', [logical/1]).
:- use_module('../language/expand', [expand/4]).
:- use_module(actions, [chosen/3]).
:- use_module(syntax,
              [ connective/2, bound/4, with_variables/2, free_variables_of/2, stored_term/2
              ]).
:- use_module('../language/lookup', [fluent_instances/3]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../language/symbols', [name_in/2, must_be_known/3, query/5]).
:- use_module('../theory/syntax', [exact/2]).
:- use_module('../theory/theory', [declares/3]).
:- use_module('../bridge/wire', [term_tokens/2]).
:- use_module('dialects/notes', [noted/2]).
:- autoload('dialects/conditions', [among/3, question/3, unpacked/2]).
:- autoload('dialects/formulas', [mentions_native/2]).

/** <module> The tests of a Golog program

A test binds its variables, as in `pi(n, ?(on(n)) : serve(n))`. What it needs to know of the state
is thrown as ask([Key, Kind, Whose, Tokens]), and Python comes back with [Key, Values] among the
Answers. For the Kind "belief" the one value is the belief in a formula. For "truth" and "value"
they are all that the term may have: one in a single world, and perhaps several where the agent is
not sure. Whose is "believed" if the agent's belief is meant even where the actual world is known.
*/

%!  surely(+Context, ?Condition) is nondet.
%!  possibly(+Context, ?Condition) is nondet.
%   Condition holds in all the worlds that Python has in mind, or in some.
surely(Context, Condition) :- test(Condition, surely, Context).
possibly(Context, Condition) :- test(Condition, possibly, Context).

%!  decided(+Context, ?Condition, -Truth) is nondet.
decided(Context, Condition, Truth) :-
    (   surely(Context, Condition)
    *-> Truth = true
    ;   possibly(Context, Condition)
    ->  refuse(uncertain(Condition))
    ;   Truth = false
    ).

test(Condition, Mode, Context) :-
    Context = context(Theory, _),
    free_variables_of(Condition, Free),
    (   var(Condition)
    ->  refuse(open_test(Condition))
    ;   memberchk(Condition, [true, false])
    ->  Condition == true
    ;   has_belief(Condition)
    ->  in_parts(Condition, Mode, Context)
    ;   noted(Theory, dialect(_)),
        \+ mentions_native(Theory, Condition)
    ->  solutions_of(Free, Condition, Mode, Context)
    ;   Free == [],
        \+ is_golog(Condition)
    ->  answers(Context, truth, native(formula, Condition), Truths),
        is_so(Mode, true, Truths)
    ;   in_parts(Condition, Mode, Context)
    ).

has_belief(Condition) :-
    subterm(Condition, _, Part),
    subsumes_term(bel(_), Part),
    !.

% A quantifier of Golog's has no Domain, so it must be solved for.
is_golog(Condition) :-
    connective(Condition, Plain),
    (   Plain = some(_, _)
    ;   arg(_, Plain, Part),
        is_golog(Part)
    ),
    !.
is_golog(Condition) :-
    subsumes_term('$among'(_, _), Condition).

is_so(surely, Value, [Value]).
is_so(possibly, Value, Values) :- member(Value, Values).

opposite(surely, possibly).
opposite(possibly, surely).

% A dialect finds the solutions of a test as its own interpreter would, in each world.
solutions_of([], Condition, Mode, Context) :-
    !,
    answers(Context, truth, dialect(holds(Condition)), Truths),
    is_so(Mode, true, Truths).
solutions_of(Free, Condition, Mode, Context) :-
    answers(Context, value, dialect(all(Free, Condition)), Values),
    maplist(unpacked, Values, Lists),
    append(Lists, All),
    list_to_set(All, Solutions),
    member(Free, Solutions),
    (   Mode == surely
    ->  forall(member(List, Lists), memberchk(Free, List))
    ;   true
    ).

in_parts(Condition, Mode, Context) :-
    (   connective(Condition, Plain)
    ->  compound_test(Plain, Mode, Context)
    ;   atomic_test(Condition, Mode, Context)
    ).

compound_test(and(P, Q), Mode, Context) :- test(P, Mode, Context), test(Q, Mode, Context).
compound_test(or(P, Q), Mode, Context) :- ( test(P, Mode, Context) ; test(Q, Mode, Context) ).
compound_test(not(P), Mode, Context) :- opposite(Mode, Other), \+ test(P, Other, Context).
compound_test(some(Names, P), Mode, Context) :-
    bound(Names, P, _, Instance),
    free_variables_of(some(Names, P), Free),
    distinct(Free, test(Instance, Mode, Context)).

% A test that has variables or beliefs in it, and no connective on the outside.
atomic_test(Condition, Mode, Context) :-
    Context = context(Theory, _),
    (   ( Condition = '$among'(X, Domain) ; Condition = in(X, Domain), var(X) )
    ->  among(Theory, X, Domain)
    ;   in_golog_words(Condition, Same)
    ->  test(Same, Mode, Context)
    ;   has_belief(Condition)
    ->  with_beliefs(Context, Condition, Plain),
        test(Plain, Mode, Context)
    ;   open_fluent(Theory, Condition, F)
    ->  each_instance(Theory, F, Condition),
        test(Condition, Mode, Context)
    ;   solved(Condition, Mode, Context)
    ).

in_golog_words(exists(X, P), some(X, P)).
in_golog_words(exists(X, Domain, P), some(X, Domain, P)).
in_golog_words(forall(X, Domain, P), all(X, Domain, P)).

% A fluent with a variable in it stands for each of its instances.
each_instance(Theory, F, Condition) :-
    (   fluent_instances(Theory, F, Fluents)
    ->  member(F, Fluents)
    ;   refuse(open_test(Condition))
    ).

solved(Condition, Mode, Context) :-
    Context = context(Theory, _),
    (   member(Condition, [X = Expression, Expression = X, X is Expression]),
        var(X),
        free_variables_of(Expression, [])
    ->  values_of(Context, Expression, Values),
        is_so(Mode, X, Values)
    ;   ( declares(Theory, predicate, Condition) ; logical(Condition) )
    ->  Condition =.. [Name|Written],
        maplist(known_value(Context), Written, Arguments),
        Goal =.. [Name|Arguments],
        Theory:Goal
    ;   Condition = poss(Action)
    ->  chosen(Context, Action, _),
        answers(Context, truth, native(formula, Condition), Truths),
        is_so(Mode, true, Truths)
    ;   abbreviates(Theory, Condition, Meaning)
    ->  test(Meaning, Mode, Context)
    ;   refuse(open_test(Condition))
    ).

abbreviates(Theory, Head, Meaning) :-
    declares(Theory, define, Head),
    findall(Head-Expression, Theory:define(Head, Expression), [Head-Meaning]).

open_fluent(Theory, Condition, F) :-
    subterm(Condition, _, F),
    compound(F),
    declares(Theory, fluent, F),
    free_variables_of(F, [_|_]).

with_beliefs(Context, Term, Plain) :-
    (   subsumes_term(bel(_), Term)
    ->  Term = bel(Formula),
        free_variables_of(Formula, Free),
        (   Free == []
        ->  true
        ;   distinct(Free, candidate(Context, Formula))
        ),
        answers(Context, belief, formula(Formula), [Plain])
    ;   compound(Term)
    ->  Term =.. [Name|Parts],
        maplist(with_beliefs(Context), Parts, Plains),
        Plain =.. [Name|Plains]
    ;   Plain = Term
    ).

% The instances of a formula that has variables are those of its fluents, or those that may hold.
candidate(Context, Formula) :-
    Context = context(Theory, _),
    (   open_fluent(Theory, Formula, F),
        fluent_instances(Theory, F, Fluents)
    ->  member(F, Fluents),
        ( free_variables_of(Formula, []) -> true ; candidate(Context, Formula) )
    ;   arg(2, Context, Answers),
        possibly(context(Theory, believed(Answers)), Formula)
    ).

%!  known_value(+Context, +Expression, -Value) is det.
%   What has variables, or is a symbol, stays as it is.
known_value(Context, Expression, Value) :-
    (   free_variables_of(Expression, []),
        callable(Expression)
    ->  with_beliefs(Context, Expression, Plain),
        (   values_of(Context, Plain, [Only])
        ->  Value = Only
        ;   refuse(uncertain(Expression))
        )
    ;   Value = Expression
    ).

values_of(Context, Expression, Values) :-
    answers(Context, value, native(value, Expression), Values).

answers(context(Theory, Given), Kind, Question, Values) :-
    (   Given = believed(Answers)
    ->  Whose = believed
    ;   Answers-Whose = Given-actual
    ),
    variant_sha1(Whose-Kind-Question, Hash),
    atom_string(Hash, Key),
    (   memberchk([Key, Texts], Answers)
    ->  maplist(value_from, Texts, Values)
    ;   term_for(Question, Theory, Term),
        (   Term = value(Value),
            Kind \== belief
        ->  Values = [Value]
        ;   term_tokens(Term, Tokens),
            maplist(atom_string, [Kind, Whose], [KindName, WhoseName]),
            throw(ask([Key, KindName, WhoseName, Tokens]))
        )
    ).

value_from(Text, Value) :-
    stored_term(Text, Written),
    exact(Written, Value).

term_for(dialect(Question), Theory, Term) :-
    question(Theory, Question, Term).
term_for(formula(Formula), Theory, Term) :-
    (   noted(Theory, dialect(_))
    ->  with_variables(Formula, Renamed),
        term_for(native(formula, Renamed), Theory, Term)
    ;   term_for(native(formula, Formula), Theory, Term)
    ).
term_for(native(Kind, Written), Theory, Term) :-
    (   Kind == formula
    ->  in_native_words(Written, Expression)
    ;   Expression = Written
    ),
    forall(( name_in(Expression, Name), Name \== is ), must_be_known(Theory, [], Name)),
    expand(scope(Theory, query, 0), Kind, Expression, Term).

in_native_words(Condition, Formula) :-
    (   connective(Condition, Plain),
        Plain \= some(_, _)
    ->  Plain =.. [Name|Parts],
        maplist(in_native_words, Parts, Formulas),
        Formula =.. [Name|Formulas]
    ;   connective(Condition, some(Name, and('$among'(Name, Domain), P)))
    ->  bound(Name, P, [X], Instance),
        in_native_words(Instance, Inner),
        Formula = exists(X, Domain, Inner)
    ;   subsumes_term(_ is _, Condition)
    ->  Condition = (Left is Right),
        Formula = (Left = Right)
    ;   Formula = Condition
    ).
