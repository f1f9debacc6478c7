:- module(sitcalc_constants,
          [ check_constants/2           % +Theory, +Clause
          ]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/names', [name_in/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/theory', [axiom/4, declared_name/4]).
:- use_module('../language/distributions', [violated/3, can_draw/3]).
:- use_module('../language/terms', [subterms/4, leaves/2]).
:- use_module('../regress/initial', [fluent_domain/4]).
:- use_module(lint, [other_term/3]).

/** <module> Constants that do not fit where they stand

A query refuses a value outside its Domain, or a Dist such as `normal(0, -1)`, once a world with
weight meets it. `check` looks for them in the text. Only one that every world meets is a fault.
*/

%!  check_constants(+Theory, +Clause) is semidet.
%   Refuses with a problem, or with warning(Problem), if it finds one.
check_constants(Theory, Clause) :-
    Clause = clause(Written, Body, _, _),
    copy_term(Written, Head),
    other_term(Theory, Clause, Term),
    (   ( bad_parameters(Term, Problem) ; leaves_domain(Theory, Head, Term, Problem) )
    ->  (   start_of(Head, _),
            Body == true,
            leaves(Term, [])
        ->  refuse(Problem)
        ;   refuse(warning(Problem))
        )
    ;   never_equal(Theory, Term, Problem),
        refuse(warning(Problem))
    ).

start_of(initially(F, _), F).
start_of(prior(F, _), F).

% Each term within Term, but for the choices of no weight.
within(Term, Term).
within(Term, Inner) :-
    (   is_weighted(Term)
    ->  choice(Term, Argument)
    ;   subterms(Term, Arguments, _, _),
        member(Argument, Arguments)
    ),
    within(Argument, Inner).

is_weighted(apply(Name, _)) :- memberchk(Name, [categorical, mixture]).

choice(apply(if, [_|Branches]), Branch) :- member(Branch, Branches).
choice(apply(Name, Terms), Branch) :- is_weighted(apply(Name, Terms)), weighty(Terms, Branch).

weighty([Weight, Term|_], Term) :- Weight \== value(0).
weighty([_, _|Terms], Term) :- weighty(Terms, Term).

bad_parameters(Term, bad_parameters('$term'(Dist), Demand)) :-
    within(Term, Dist),
    Dist = apply(Name, Parameters),
    violated(Name, Parameters, Demand).

% A `weight` may take away the part of a prior that lies outside.
leaves_domain(Theory, Head, Term, outside_domain('$term'(Source), F, Written, Domain)) :-
    (   start_of(Head, F)
    ->  ( Term = value(_) -> true ; \+ axiom(Theory, weight(_), _, _) )
    ;   Head = ssa(F, _, _),
        has_start(Theory, F)
    ),
    sole_domain(Theory, F, Written, Domain),
    source(Term, Source),
    takes(Source, Value),
    \+ has_member(Domain, Value).

has_start(Theory, F) :-
    \+ \+ ( start_of(Head, F), axiom(Theory, Head, _, _) ).

source(Term, Term).
source(Term, Source) :- choice(Term, Branch), source(Branch, Source).

% Some of the values of a term.
takes(value(Value), Value).
takes(apply(Name, Parameters), Value) :- can_draw(Name, Parameters, Value).

has_member(values(Values), Value) :- memberchk(Value, Values).
has_member(range(Low, High), Value) :- integer(Value), between(Low, High, Value).
has_member(integer, Value) :- integer(Value).
has_member(real, Value) :- ( rational(Value) ; Value == '$real' ).

% The Domain that every declaration of the instances of F gives.
sole_domain(Theory, F, Written, Domain) :-
    nonvar(F),
    findall(Declared, axiom(Theory, fluent(F, Declared), _, _), All),
    sort(All, [Written]),
    Written \== '$any',
    ground(Written),
    catch(fluent_domain(Theory, Written, none, Domain), sitcalc(_, _), fail).

never_equal(Theory, Term, never_equal(F, Value, Written, Domain)) :-
    within(Term, apply(Operator, Terms)),
    (   memberchk(Operator, [=, \=]),
        ( Terms = [fluent(F), value(Value)] ; Terms = [value(Value), fluent(F)] )
    ;   Operator == in,
        Terms = [fluent(F)|Members],
        member(value(Value), Members)
    ),
    sole_domain(Theory, F, Written, Domain),
    \+ has_member(Domain, Value),
    (   has_start(Theory, F)
    ;   \+ may_become(Theory, F, Value)
    ).

% The Domain of a fluent with no prior only says where it may start.
may_become(Theory, F, Value) :-
    axiom(Theory, ssa(F, _, Expression), _, _),
    (   \+ atom(Value)
    ;   \+ ground(Expression)
    ;   name_in(Expression, Name),
        ( Name == Value ; Name \== F, declared_name(Theory, _, Name, _) )
    ).
