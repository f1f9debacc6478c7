:- module(sitcalc_golog_syntax,
          [ declare_golog_operators/1,  % +Module
            connective/2,               % +Condition, -Plain
            connected/3,                % :Translate, +Condition, -Goal
            with_neg/3,                 % +Theory, +Written, -Term
            asks_agent/2,               % +Theory, +Term
            is_agents/2,                % +Theory, +Term
            bound/4,                    % +Names, +Term, -Variables, -Instance
            with_variables/2,           % +Condition, -Renamed
            free_variables_of/2,        % +Condition, -Variables
            read_program/3,             % +Theory, +Text, -Program
            action_text/2,              % +Action, -Text
            obstacle_data/2,            % +Obstacle, -Data
            stored_text/2,              % +Term, -Text
            stored_term/2               % +Text, -Term
          ]).
:- use_module(library(apply), [exclude/3, foldl/4, foldl/5, maplist/2, maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module(library(occurs), [sub_term/2]).
:- use_module(library(terms), [mapsubterms/3]).
:- use_module('../theory/syntax', [declare_operators/1, text_term/4, spelt/2]).
:- use_module('../theory/theory', [declares/3]).
:- use_module('dialects/notes', [noted/2]).

/** <module> The spellings of Golog's conditions, and terms as text

Reiter writes `-(p & q)` where IndiGolog writes `neg(and(p, q))`. Both bind atoms, as in
`some(n, on(n))`. Every spelling is accepted everywhere.
*/

:- meta_predicate connected(2, +, -).

operator(800, xfy, &).
operator(850, xfy, v).
operator(870, xfy, =>).
operator(880, xfy, <=>).
operator(950, xfy, :).
operator(960, xfy, #).
% A temporal theory has constraints in its programs. Its axioms are of use without them.
operator(700, xfx, [$=, $<>, $<, $<=, $=<, $>, $>=, #=, #\=, #<, #=<, #<=, #>, #>=]).

%!  declare_golog_operators(+Module) is det.
declare_golog_operators(Module) :-
    forall(operator(Priority, Type, Names), op(Priority, Type, Module:Names)).

:- set_module(sitcalc_golog_operators:base(system)),
   declare_operators(sitcalc_golog_operators),
   declare_golog_operators(sitcalc_golog_operators).

%!  connective(+Condition, -Plain) is semidet.
%   Plain is and(P, Q), or(P, Q), not(P) or some(Names, P). Fails for an atomic Condition.
connective(Condition, Plain) :-
    compound(Condition),
    spelling(Condition, Plain),
    !.

spelling(and(P, Q), and(P, Q)).
spelling(and(All), Plain) :- is_list(All), listed(All, and, true, Plain).
spelling(&(P, Q), and(P, Q)).
spelling((P, Q), and(P, Q)).
spelling(or(P, Q), or(P, Q)).
spelling(or(All), Plain) :- is_list(All), listed(All, or, false, Plain).
spelling(v(P, Q), or(P, Q)).
spelling((P ; Q), or(P, Q)) :- \+ subsumes_term((_ -> _), P).
spelling(not(P), not(P)).
spelling(neg(P), not(P)).
spelling(\+ P, not(P)).
spelling(-P, Plain) :- opposite(P, Plain).
spelling(=>(P, Q), or(-P, Q)).
spelling(impl(P, Q), or(not(P), Q)).
spelling(implies(P, Q), or(not(P), Q)).
spelling(<=>(P, Q), and(=>(P, Q), =>(Q, P))).
spelling(some(Name, P), Plain) :-
    (   subsumes_term((_, _), Name)
    ->  Name = (Single, Domain),
        spelling(some(Single, Domain, P), Plain)
    ;   subsumes_term([_, _|_], Name)
    ->  Name = [First|Others],
        spelling(some(First, some(Others, P)), Plain)
    ;   subsumes_term([(_, _)], Name)
    ->  Name = [Only],
        spelling(some(Only, P), Plain)
    ;   Plain = some(Name, P)
    ).
spelling(some(Name, Domain, P), some(Name, and('$among'(Name, Domain), P))).
spelling(all(Name, P), not(some(Name, -P))).
spelling(all(Name, Domain, P), not(some(Name, Domain, -P))).

listed([], Name, Neutral, Plain) :- Plain =.. [Name, Neutral, Neutral].
listed([P|Ps], Name, _, Plain) :- Others =.. [Name, Ps], Plain =.. [Name, P, Others].

% Reiter moves `-` inwards (Lloyd and Topor), so that `-(p(X) => q(X))` finds an X.
opposite(P, Plain) :-
    (   connective(P, Inner),
        inverted(Inner, Inverse)
    ->  Plain = Inverse
    ;   Plain = not(P)
    ).

inverted(and(P, Q), or(-P, -Q)).
inverted(or(P, Q), and(-P, -Q)).
inverted(not(P), and(P, true)).

%!  connected(:Translate, +Condition, -Goal) is semidet.
%   Goal proves the outermost connective of Condition. Its parts are call(Translate, Part, Goal),
%   where Part is holds(P), or fails(P) under a negation. Fails for an atomic Condition.
connected(Translate, Condition, Goal) :-
    connective(Condition, Plain),
    plain_goal(Plain, Translate, Goal).

plain_goal(and(P, Q), Translate, (A, B)) :- maplist(Translate, [holds(P), holds(Q)], [A, B]).
plain_goal(or(P, Q), Translate, (A ; B)) :- maplist(Translate, [holds(P), holds(Q)], [A, B]).
plain_goal(not(P), Translate, Goal) :- call(Translate, fails(P), Goal).
plain_goal(some(Names, P), Translate, Goal) :-
    bound(Names, P, _, Instance),
    call(Translate, holds(Instance), Goal).

%!  with_neg(+Theory, +Written, -Term) is det.
%   In a query `not` is a connective. In IndiGolog's own clauses it is part of a Prolog goal.
with_neg(Theory, Written, Term) :-
    (   noted(Theory, dialect(indigolog))
    ->  mapsubterms(negated(Theory), Written, Term)
    ;   Term = Written
    ).

negated(Theory, Written, neg(Term)) :-
    subsumes_term(not(_), Written),
    Written = not(P),
    with_neg(Theory, P, Term).

%!  asks_agent(+Theory, +Term) is semidet.
%!  is_agents(+Theory, +Term) is semidet.
%   Term has a `bel` or a `mean` in it, or is one.
asks_agent(Theory, Term) :-
    sub_term(Part, Term),
    is_agents(Theory, Part),
    !.

is_agents(Theory, Term) :-
    compound(Term),
    ( Term = bel(_) ; Term = mean(_), \+ declares(Theory, _, Term) ),
    !.

binder(Term, Names) :-
    binds(Term, Written),
    (   is_list(Written)
    ->  maplist(name_of, Written, Names)
    ;   name_of(Written, Names)
    ).

binds(some(Names, _), Names).
binds(some(Names, _, _), Names).
binds(all(Names, _), Names).
binds(all(Names, _, _), Names).
binds(pi(Names, _), Names).
binds(pi(Names, _, _), Names).
binds(for(Names, _, _), Names).
binds(interrupt(Names, _, _), Names).

name_of(Written, Name) :-
    (   nonvar(Written),
        Written = (Single, _)
    ->  Name = Single
    ;   Name = Written
    ).

names(Written, Names) :-
    (   is_list(Written)
    ->  Names = Written
    ;   Names = [Written]
    ).

%!  bound(+Names, +Term, ?Variables, -Instance) is det.
%   Instance has a new variable for each of Names, which is an atom, a variable or a list of them.
bound(Written, Term, Variables, Instance) :-
    names(Written, Names),
    foldl(replaced, Names, Variables, Term, Instance).

replaced(Name, Variable, Term, Instance) :-
    (   Term == Name
    ->  Instance = Variable
    ;   compound(Term),
        \+ ( binder(Term, Written), names(Written, Names), is_among(Names, Name) )
    ->  compound_name_arguments(Term, Functor, Arguments),
        each_replaced(Arguments, Name, Variable, Instances),
        compound_name_arguments(Instance, Functor, Instances)
    ;   Instance = Term
    ).

each_replaced([], _, _, []).
each_replaced([Term|Terms], Name, Variable, [Instance|Instances]) :-
    replaced(Name, Variable, Term, Instance),
    each_replaced(Terms, Name, Variable, Instances).

is_among(Terms, Term) :-
    member(Other, Terms),
    Other == Term,
    !.

%!  with_variables(+Condition, -Renamed) is det.
%   Each quantifier of Renamed binds a variable of its own.
with_variables(Term, Renamed) :-
    (   compound(Term)
    ->  compound_name_arguments(Term, Functor, Written),
        (   binder(Term, Names)
        ->  bound(Names, '$arguments'(Written), _, '$arguments'(Arguments))
        ;   Arguments = Written
        ),
        maplist(with_variables, Arguments, Inner),
        compound_name_arguments(Renamed, Functor, Inner)
    ;   Renamed = Term
    ).

%!  free_variables_of(+Condition, -Variables) is det.
%   The variables that no quantifier binds, be it Golog's or the theory language's.
free_variables_of(Condition, Variables) :-
    quantified_in(Condition, Quantified, []),
    term_variables(Quantified, Bound),
    term_variables(Condition, All),
    exclude(is_among(Bound), All, Variables).

quantified_in(Term, Found, Rest) :-
    (   compound(Term)
    ->  compound_name_arguments(Term, Functor, Arguments),
        (   binder(Term, Names)
        ->  Found = [Names|Inner]
        ;   memberchk(Functor, [exists, forall, sum]),
            Arguments = [Variable, _|_]
        ->  Found = [Variable|Inner]
        ;   Found = Inner
        ),
        foldl(quantified_in, Arguments, Inner, Rest)
    ;   Found = Rest
    ).

%!  read_program(+Theory, +Text, -Program) is det.
read_program(Theory, Text, Program) :-
    (   current_op(960, xfy, Theory:(#))
    ->  Module = Theory
    ;   Module = sitcalc_golog_operators
    ),
    text_term(Module, Text, Written, _),
    with_neg(Theory, Written, Program).

%!  action_text(+Action, -Text) is det.
action_text(Action, Text) :-
    copy_term(Action, Copy, _),
    term_variables(Copy, Blanks),
    maplist(=('$VAR'('_')), Blanks),
    mapsubterms(decimal, Copy, Spelt),
    format(string(Text), "~W", [Spelt, [quoted(true), numbervars(true)]]).

% A dialect would take 1/3 for a term, so what no decimal spells is written as 1r3.
decimal(Number, Decimal) :-
    rational(Number),
    spelt(Number, Decimal),
    number(Decimal).

%!  obstacle_data(+Obstacle, -Data) is det.
%   Data is ["test", Text], ["unknown", Text] or ["action", Text].
obstacle_data(action(Action), ["action", Text]) :- action_text(Action, Text).
obstacle_data(test(Condition), ["test", Text]) :- spelt(Condition, Spelt), stored_text(Spelt, Text).
obstacle_data(unknown(Term), ["unknown", Text]) :- obstacle_data(test(Term), [_, Text]).

%!  stored_text(+Term, -Text) is det.
%!  stored_term(+Text, -Term) is det.
%   A term as Python keeps it for us. Variants have one text, and it reads back as it was.
stored_text(Term, Text) :-
    copy_term(Term, Copy, _),
    numbervars(Copy, 0, _, [singletons(true)]),
    format(string(Text), "~W", [Copy, [ quoted(true), numbervars(true), priority(999),
                                        module(sitcalc_golog_operators)
                                      ]]).

stored_term(Text, Term) :-
    term_string(Term, Text, [module(sitcalc_golog_operators)]).
