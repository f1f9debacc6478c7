:- module(sitcalc_hints,
          [ problem_hint/3,             % +Problem, -Name, -Candidates
            is_imported/2,              % +Theory, ?Predicate
            compound_symbol/2           % +Term, -Function
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/names', [theory_names/2]).
:- use_module('../theory/syntax', [term_text/2]).
:- use_module('../theory/theory', [declared_name/4]).
:- use_module('../language/distributions', [distribution/2]).
:- use_module('../language/enumerate', [mentioned/2]).
:- use_module('../language/expand', [built_in/2, common_word/2]).

/** <module> What a name that makes no sense may have been meant to be
*/

%!  problem_hint(+Problem, -Name, -Candidates) is det.
%   Name may be a misspelling of one of Candidates.
problem_hint(Problem, Text, Texts) :-
    (   misspelt(Problem, Name, _, _),
        atom(Name),
        other_word(Name, Word)
    ->  term_text(Word, Text),
        Texts = [Text]
    ;   misspelt(Problem, Name, Candidate, Generator),
        is_word(Name),
        findall(Candidate, Generator, Candidates),
        \+ memberchk(Name, Candidates)
    ->  maplist(term_text, Candidates, Texts),
        term_text(Name, Text)
    ;   Text-Texts = ""-[]
    ).

other_word(Name, normal) :- memberchk(Name, [gaussian, gauss]).
other_word(ln, log).
other_word(ite, if).

is_word(Name) :-
    atom(Name),
    \+ memberchk(Name, [true, false, inf]),
    sub_atom(Name, 0, 1, _, First),
    char_type(First, csymf).

misspelt(in_action(_, _, _, Problem), Name, Known, Goal) :- misspelt(Problem, Name, Known, Goal).
misspelt(unknown_name(Name, Theory, Symbols), Name, Known,
         ( written_name(Theory, Symbols, Known) ; valued_name(Theory, Known, _) )).
misspelt(unknown_symbol(Name, Theory, Symbols), Name, Known,
         (   written_name(Theory, Symbols, Known), \+ built_in(Known, _)
         ;   valued_name(Theory, Known, 0)
         )).
misspelt(unknown_function(Name/_, Theory), Name, Known, valued_name(Theory, Known, _)).
misspelt(unknown_distribution(Name/_), Name, Known, distribution(Known, _)).
misspelt(wrong_kind(_, _, Term, scope(Theory, _, _)), Name, Known,
         valued_name(Theory, Known, Arity)) :-
    (   compound_symbol(Term, Name/_)
    ;   Term-Arity = value(Name)-0
    ).
misspelt(outside_domain('$term'(value(Name)), _, _, values(All)), Name, Known, member(Known, All)).
misspelt(never_equal(_, Name, _, values(All)), Name, Known, member(Known, All)).
misspelt(no_predicate(Name/_, Theory), Name, Known, declared_name(Theory, predicate, Known, _)).
misspelt(not_domain(Name, scope(Theory, _, _)), Name, Known,
         ( declared_name(Theory, predicate, Known, 1) ; member(Known, [bool, integer, real]) )) :-
    atom(Name).
misspelt(not_program(Program, Theory), Name, Known,
         (   declared_name(Theory, action, Known, _)
         ;   current_predicate(Theory:proc/2), clause(Theory:proc(Head, _), _),
             callable(Head), functor(Head, Known, _)
         )) :-
    callable(Program),
    functor(Program, Name, _).
misspelt(never_drawn(Name, Values), Name, Known, member(Known, Values)).
misspelt(subject_not_fluent(_, F, Theory), Name, Known, Goal) :-
    misspelt_instance(fluent, F, Theory, Name, Known, Goal).
misspelt(not_fluent(F, Theory), Name, Known, Goal) :-
    misspelt_instance(fluent, F, Theory, Name, Known, Goal).
misspelt(undeclared_action(Action, Theory), Name, Known, Goal) :-
    misspelt_instance(action, Action, Theory, Name, Known, Goal).

% Either the name is wrong, or an argument that the theory has never heard of.
misspelt_instance(Kind, Term, Theory, Name, Known, Goal) :-
    callable(Term),
    functor(Term, Functor, _),
    (   declared_name(Theory, Kind, Functor, _)
    ->  compound(Term),
        arg(_, Term, Name),
        atom(Name),
        \+ mentioned(Theory, Name),
        Goal = ( theory_names(Theory, Names), member(Known, Names) )
    ;   Name = Functor,
        Goal = declared_name(Theory, Kind, Known, _)
    ).

:- public valued_name/3, written_name/3.

valued_name(_, Name, Arity) :- built_in(Name, Arity).
valued_name(_, Name, Arity) :- common_word(Name, Arity).
valued_name(Theory, Name, Arity) :- is_imported(Theory, Name/Arity).
valued_name(_, Name, 0) :- member(Name, [true, false]).
valued_name(Theory, Name, Arity) :-
    member(Kind, [fluent, define, parameter, predicate]),
    declared_name(Theory, Kind, Name, Arity).

written_name(Theory, _, Name) :- theory_names(Theory, Names), member(Name, Names).
written_name(_, Symbols, Name) :- member(Symbol, Symbols), atom_string(Name, Symbol).

%!  is_imported(+Theory, ?Predicate) is nondet.
%   Predicate comes from a module of the user's.
is_imported(Theory, Name/Arity) :-
    atom(Theory),
    current_predicate(Theory:Name/Arity),
    functor(Head, Name, Arity),
    predicate_property(Theory:Head, imported_from(Module)),
    module_property(Module, class(user)).

%!  compound_symbol(+Term, -Function) is semidet.
compound_symbol(value(Symbol), Name/Arity) :- compound(Symbol), functor(Symbol, Name, Arity).
compound_symbol(apply(symbol(Function), _), Function).
