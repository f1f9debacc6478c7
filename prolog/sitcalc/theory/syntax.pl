:- module(sitcalc_syntax,
          [ declare_operators/1,        % +Module
            read_exact/5,               % +Module, +Stream, +Text, -Term, +Options
            text_term/4,                % +Module, +Text, -Term, -VariableNames
            term_text/2,                % +Term, -Text
            quantifier/2,               % +Term, -Variable
            exact/2,                    % +Term, -Exact
            spelt/2,                    % +Term, -WithDecimals
            with_plain_spaces/2         % +Text, -Plain
          ]).
:- use_module(library(apply), [maplist/3, maplist/4]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module(problems, [refuse/1]).
:- autoload(library(occurs), [contains_var/2]).

/** <module> Reading and writing the theory language

No float survives reading: a decimal becomes the rational that its digits spell, so `2.0` is `2`
and plain unification compares numbers. A string becomes the symbol with the same text.
Signs and bound variables are read as in mathematics.
*/

operator(900, fy, not).
operator(930, xfy, [and, &]).
operator(940, xfy, or).
operator(950, xfy, implies).
operator(700, xfx, in).
operator(690, xfx, ::).
operator(700, xfy, [<, =<, <=, >, >=]).
operator(0, fx, [table, dynamic, public, volatile, initialization]).

%!  declare_operators(+Module) is det.
declare_operators(Module) :-
    forall(operator(Priority, Type, Names), op(Priority, Type, Module:Names)).

:- set_module(sitcalc_operators:base(system)),
   declare_operators(sitcalc_operators).

%!  read_exact(+Module, +Stream, +Text, -Term, +Options) is det.
%   Read from Stream, which holds Text, with the operators of Module.
read_exact(Module, Stream, Text, Term, Options) :-
    read_term(Stream, Read, [module(Module), subterm_positions(Layout)|Options]),
    (   subsumes_term((_ --> _), Read)
    ->  dcg_translate_rule(Read, Term)
    ;   ground(Read),
        plain_data(Layout, Text, Read)
    ->  Term = Read
    ;   as_written(Text, Read, Layout, Term)
    ).

% Most of a large theory is facts that need nothing done but to their decimals. Those are changed
% in place, and failure undoes it.
:- set_prolog_flag(optimise, true).

plain_data(term_position(_, _, _, _, Layouts), Text, Term) :-
    compound_name_arity(Term, Name, _),
    Name \== '$term', Name \== '.', Name \== (**), Name \== (^),
    plain_arguments(Layouts, Text, Term, 1).
plain_data(list_position(_, _, Layouts, none), Text, List) :-
    plain_items(Layouts, Text, List).

plain_arguments([], _, _, _).
plain_arguments([Layout|Layouts], Text, Term, N) :-
    arg(N, Term, Argument),
    (   atom(Argument)
    ->  true
    ;   float(Argument)
    ->  numeral(Layout, Text, Argument, Number),
        setarg(N, Term, Number)
    ;   compound(Argument)
    ->  plain_data(Layout, Text, Argument)
    ;   \+ string(Argument)
    ),
    Next is N + 1,
    plain_arguments(Layouts, Text, Term, Next).

plain_items([], _, _).
plain_items([Layout|Layouts], Text, List) :-
    List = [Item|Items],
    (   Layout = term_position(_, _, _, _, [Own, _]),
        Item = ::(Weight, Value),
        float(Weight),
        atom(Value)
    ->  numeral(Own, Text, Weight, Number),
        setarg(1, Item, Number)
    ;   plain_arguments([Layout], Text, List, 1)
    ),
    plain_items(Layouts, Text, Items).

as_written(Text, Read, Layout, Term) :-
    (   compound(Read)
    ->  compound_as_written(Layout, Text, Read, Term)
    ;   float(Read)
    ->  numeral(Layout, Text, Read, Term)
    ;   exact(Read, Term)
    ).

compound_as_written(parentheses_term_position(_, _, Layout), Text, Read, Term) :-
    !,
    compound_as_written(Layout, Text, Read, Term).
compound_as_written(term_position(From, _, _, _, Layouts), Text, Read, Term) :-
    !,
    compound_name_arguments(Read, Name, Arguments),
    (   Name == '$term'
    ->  refuse(reserved(Name))
    ;   Name == '.'
    ->  refuse(stop_without_space)
    ;   quantifier(Read, Variable)
    ->  quantifier_as_written(Text, Variable, Read, Layouts, Term)
    ;   maplist(as_written(Text), Arguments, Layouts, Exact),
        (   is_signed_power(Name, Layouts, From, Text),
            Exact = [Base, Exponent],
            unsigned(Base, Unsigned)
        ->  Power =.. [Name, Unsigned, Exponent],
            Term = -Power
        ;   Term =.. [Name|Exact]
        )
    ).
compound_as_written(list_position(_, _, Layouts, TailLayout), Text, Read, Term) :-
    !,
    items_as_written(Layouts, TailLayout, Text, Read, Term).
compound_as_written(brace_term_position(_, _, Layout), Text, {Read}, {Term}) :-
    !,
    as_written(Text, Read, Layout, Term).
compound_as_written(_, _, Read, _) :-
    refuse(not_expression(Read)).

% Prolog takes the sign of `-2**2` and of `-(x + 1)**2` into the base, though not that of `-x**2`.
is_signed_power(Name, [Base, _], From, Text) :-
    ( Name == (**) ; Name == (^) ),
    arg(1, Base, From),
    sub_string(Text, From, 1, _, "-").

unsigned(Number, Size) :- rational(Number), !, Size is -Number.
unsigned(Negated, Term) :- nonvar(Negated), Negated = -Term.

%!  quantifier(+Term, -Variable) is semidet.
%   The compound Term binds Variable in its last argument.
quantifier(exists(X, _), X) :- var(X).
quantifier(exists(X, _, _), X) :- var(X).
quantifier(forall(X, _, _), X) :- var(X).
quantifier(sum(X, _, _), X) :- var(X).
quantifier(product(X, Domain, E), X) :-        % a theory may have a product/3 of its own
    var(X),
    \+ number(Domain),
    once(( is_list(Domain) ; subsumes_term(between(_, _), Domain) ; contains_var(X, E) )).

% A variable is marked while its scope is read. A quantifier that meets the mark takes a new one.
quantifier_as_written(Text, X, Read, Layouts, Term) :-
    Read =.. [Name, X|Arguments],
    (   attvar(X)
    ->  once(append(Domain, [Scope], Arguments)),
        copy_term_nat([X], Scope, [Own], Renamed),
        append(Domain, [Renamed], Parts)
    ;   Own-Parts = X-Arguments
    ),
    put_attr(Own, sitcalc_syntax, bound),
    maplist(as_written(Text), [Own|Parts], Layouts, Exact),
    del_attr(Own, sitcalc_syntax),
    Term =.. [Name|Exact].

items_as_written([], Layout, Text, Read, Tail) :-
    as_written(Text, Read, Layout, Tail).
items_as_written([Layout|Layouts], TailLayout, Text, [Read|Reads], [Item|Items]) :-
    as_written(Text, Read, Layout, Item),
    items_as_written(Layouts, TailLayout, Text, Reads, Items).

numeral(parentheses_term_position(_, _, Layout), Text, Float, Number) :-
    numeral(Layout, Text, Float, Number).
numeral(From-To, Text, Float, Number) :-
    Length is To - From,
    (   Length =< 16,                   % No two decimals of 15 digits have the same float.
        abs(Float) < 1000,
        Scaled is round(Float * 1.0e12),
        Scaled / 1.0e12 =:= Float,
        ( Scaled =\= 0 ; Length =< 5 )  % 1.0e-999 is no 0
    ->  Number is Scaled rdiv 1000000000000
    ;   sub_string(Text, From, Length, _, Digits),
        decimal(Digits, Exact)
    ->  Number = Exact
    ;   exact(Float, Number)
    ).

decimal(Digits, Number) :-
    split_string(Digits, "eE", "", [Mantissa|Exponents]),
    split_string(Mantissa, ".", "", [Whole|Fractions]),
    atomics_to_string(Fractions, Fraction),
    string_concat(Whole, Fraction, Scaled),
    number_string(Integer, Scaled),
    (   member(Written, Exponents)
    ->  number_string(Exponent, Written)
    ;   Exponent = 0
    ),
    abs(Exponent) < 10000,
    string_length(Fraction, Places),
    Number is Integer * 10^max(0, Exponent - Places) rdiv 10^max(0, Places - Exponent).

%!  exact(+Term, -Exact) is det.
%   Make exact what a clause body has computed. A float means its shortest decimal.
exact(Term, Exact) :-
    (   compound(Term)
    ->  compound_name_arguments(Term, Name, Arguments),
        maplist(exact, Arguments, Exacts),
        compound_name_arguments(Exact, Name, Exacts)
    ;   float(Term)
    ->  exact_float(Term, Exact)
    ;   string(Term)
    ->  atom_string(Exact, Term)
    ;   Exact = Term
    ).

exact_float(Float, Exact) :-
    (   Float =:= inf
    ->  Exact = inf
    ;   Float =:= -inf
    ->  Exact = -inf
    ;   number_string(Float, Digits),
        decimal(Digits, Number)
    ->  Exact = Number
    ;   refuse(not_expression(Float))
    ).

%!  with_plain_spaces(+Text, -Plain) is det.
%   A no-break space, as in text that was copied from a web page, is layout to SWI-Prolog 9 but not
%   to 10. Within quotes it is the user's own.
with_plain_spaces(Text, Plain) :-
    (   split_string(Text, "\u00A0\u2007\u202F", "", [_, _|_])
    ->  string_codes(Text, Codes),
        once(phrase(spaced(Spaced), Codes)),
        string_codes(Plain, Spaced)
    ;   Plain = Text
    ).

no_break(0xA0).
no_break(0x2007).
no_break(0x202F).

spaced([0'\s|Codes]) --> [Code], { no_break(Code) }, !, spaced(Codes).
spaced([0'0, 0''', Code|Codes]) --> `0'`, [Code], !, spaced(Codes).
spaced(Codes) -->
    { member(Open-Close, [`'`-`'`, `"`-`"`, `%`-`\n`, `/*`-`*/`]) },
    Open,
    !,
    { append(Open, Inside, Codes) },
    until(Close, Inside, Rest),
    spaced(Rest).
spaced([Code|Codes]) --> [Code], !, spaced(Codes).
spaced([]) --> [].

until(Close, Codes, Rest) --> Close, !, { append(Close, Rest, Codes) }.
until([Quote], [0'\\, Code|Codes], Rest) -->
    { Quote \== 0'\n }, `\\`, [Code], !, until([Quote], Codes, Rest).
until(Close, [Code|Codes], Rest) --> [Code], !, until(Close, Codes, Rest).
until(_, Rest, Rest) --> [].

%!  text_term(+Module, +Text, -Term, -VariableNames) is det.
%   Text is one term without its full stop. Nothing is run in reading it.
text_term(Module, Text, Term, Names) :-
    with_plain_spaces(Text, Plain),
    string_concat(Plain, "\n.", Closed),
    setup_call_cleanup(
        open_string(Closed, Stream),
        catch(sole_term(Module, Stream, Closed, Term, Names),
              error(syntax_error(Kind), Context),
              refuse(unreadable(Text, Kind, Context))),
        close(Stream)).

sole_term(Module, Stream, Text, Term, Names) :-
    read_exact(Module, Stream, Text, Term, [variable_names(Names), quasi_quotations(Quoted)]),
    (   Quoted == [],
        at_end_of_stream(Stream)
    ->  true
    ;   throw(error(syntax_error(one_term_expected), _))
    ).

%!  term_text(+Term, -Text) is det.
%   The canonical text of a constant or a fluent, by which Python knows it.
term_text(Term, Text) :-
    spelt(Term, Spelt),
    format(string(Text), "~W", [Spelt, [quoted(true), module(sitcalc_operators), priority(999)]]).

%!  spelt(+Term, -WithDecimals) is det.
%   Each fraction as a decimal if that is exact, and else as a quotient.
spelt(Term, Spelt) :-
    (   compound(Term)
    ->  compound_name_arguments(Term, Name, Arguments),
        maplist(spelt, Arguments, Spelts),
        compound_name_arguments(Spelt, Name, Spelts)
    ;   rational(Term, Numerator, Denominator),
        Denominator > 1
    ->  (   catch(Float is float(Term), error(_, _), fail),
            exact(Float, Term)
        ->  Spelt = Float
        ;   Spelt = Numerator/Denominator
        )
    ;   Spelt = Term
    ).
