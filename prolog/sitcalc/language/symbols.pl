:- module(sitcalc_symbols,
          [ must_be_known/3,            % +Theory, +Symbols, +Name
            name_variables/1,           % +VariableNames
            query/5                     % +Theory, +Text, +Kind, +Symbols, -Term
          ]).
:- use_module(library(apply), [maplist/2]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/names', [name_in/2, names_in/3]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [text_term/4]).
:- use_module('../theory/theory', [declared_name/4]).
:- use_module(enumerate, [mentioned/2]).
:- use_module(expand, [expand/4, built_in/2, common_word/2]).
:- autoload(library(occurs), [sub_term/2]).
:- use_module(language, []).

/** <module> Queries, and the names that they may use

Any atom is a symbol, so `loc = kitchn` would quietly be false. A query may therefore use only the
names that the theory or the history mentions.
*/

%!  query(+Theory, +Text, +Kind, +Symbols, -Term) is det.
%   Expand the Text of a query. Symbols are the texts of the constants in the history.
query(Theory, Text, Kind, Symbols, Term) :-
    text_term(Theory, Text, Written, Variables),
    (   reworded(Theory, Written, Reworded)
    ->  Expression = Reworded
    ;   Expression = Written
    ),
    names_in(Expression, Found, []),
    sort(Found, Names),
    catch(forall(member(Name, Names), must_be_known(Theory, Symbols, Name)),
          sitcalc(_, unknown_name(Unknown, _, _)),
          refuse_name(Expression, Unknown, Theory, Symbols)),
    name_variables(Variables),
    expand(scope(Theory, query, 0), Kind, Expression, Term).

% A name without arguments is no slip for a function.
refuse_name(Expression, Name, Theory, Symbols) :-
    (   sub_term(Part, Expression),
        Part == Name
    ->  refuse(unknown_symbol(Name, Theory, Symbols))
    ;   refuse(unknown_name(Name, Theory, Symbols))
    ).

%!  name_variables(+VariableNames) is det.
%   Let each variable carry its name into any message about it.
name_variables(Names) :-
    maplist(keep_name, Names).

keep_name(Name = Variable) :-
    (   var(Variable)
    ->  put_attr(Variable, sitcalc_symbols, Name)
    ;   true
    ).

:- public attr_unify_hook/2.

attr_unify_hook(_, _).

%!  must_be_known(+Theory, +Symbols, +Name) is det.
must_be_known(Theory, Symbols, Name) :-
    (   (   declared_name(Theory, Kind, Name, _),
            Kind \== axiom
        ;   built_in(Name, _)
        ;   common_word(Name, _)
        ;   keyword(Name)
        ;   declared_name(Theory, option, extended, 0),
            language_name(Theory, Name)
        ;   member(Symbol, Symbols),
            once(( member(Part, [Name, '\'']), sub_atom(Symbol, _, _, _, Part) )),
            text_term(Theory, Symbol, Constant, _),
            name_in(Constant, Name)
        ;   mentioned(Theory, Name)
        )
    ->  true
    ;   refuse(unknown_name(Name, Theory, Symbols))
    ).

keyword(Name) :-
    memberchk(Name, [true, false, bool, integer, real, between, inf, undefined, ::, ->, '[|]']).

%!  reworded(+Theory, +Written, -Expression) is semidet.
%   Hook: a dialect that quantifies over atoms gives variables in their place.
:- multifile reworded/3.

%!  language_name(+Theory, +Name) is semidet.
%   Hook: Name is part of the formulas of Theory's dialect.
:- multifile language_name/2.
