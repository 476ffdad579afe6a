-- What the rules of grammar.txt need beside Postgres's own functions.

CREATE EXTENSION fuzzystrmatch;
CREATE DOMAIN tine_int AS bigint;
CREATE DOMAIN tine_int4 AS int4;
CREATE DOMAIN tine_smallint AS smallint;

-- For each wanted row, the value of an expression or why it fails.
CREATE FUNCTION tine_values(expression text, wanted int[]) RETURNS TABLE (id int, value text, failure text) AS $$
DECLARE results text[];
BEGIN
    EXECUTE format('SELECT array_agg(%s ORDER BY id) FROM input WHERE id = ANY ($1)', expression) INTO results USING wanted;
    RETURN QUERY SELECT *, NULL::text FROM unnest(wanted, results);
EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
    IF cardinality(wanted) = 1 THEN
        RETURN QUERY SELECT wanted[1], NULL::text, SQLERRM;
    ELSE
        RETURN QUERY SELECT answer.* FROM unnest(wanted) AS one, tine_values(expression, ARRAY[one]) AS answer;
    END IF;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION tine_try_int(input text) RETURNS bigint AS $$
BEGIN RETURN input::bigint; EXCEPTION WHEN data_exception THEN RETURN NULL; END $$ LANGUAGE plpgsql;

CREATE FUNCTION tine_try_decimal(input anyelement) RETURNS numeric AS $$
BEGIN RETURN nullif(input::numeric(5, 2), 'NaN'); EXCEPTION WHEN data_exception THEN RETURN NULL; END $$ LANGUAGE plpgsql;

CREATE FUNCTION tine_has(items anycompatiblearray, item anycompatible) RETURNS boolean AS $$
    SELECT array_position(items, item) IS NOT NULL $$ LANGUAGE sql STRICT;

CREATE FUNCTION tine_remove(items bigint[], item bigint) RETURNS bigint[] STRICT RETURN array_remove(items, item);

CREATE FUNCTION tine_series(first bigint, last bigint) RETURNS bigint[] AS $$
    SELECT ARRAY(SELECT generate_series(first, last)) $$ LANGUAGE sql STRICT;

-- Runs a call on floats, and gives a zero of this sign where its result is too small for one.
CREATE FUNCTION tine_or_zero(call text, a float8, b float8, sign float8) RETURNS float8 AS $$
DECLARE result float8;
BEGIN
    EXECUTE 'SELECT ' || call INTO result USING a, b;
    RETURN result;
EXCEPTION WHEN numeric_value_out_of_range THEN
    IF SQLERRM LIKE '%underflow%' THEN RETURN sign * 0; END IF;
    RAISE;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION tine_times(a float8, b float8) RETURNS float8 RETURN tine_or_zero('$1 * $2', a, b, sign(a) * sign(b));
CREATE FUNCTION tine_divide(a float8, b float8) RETURNS float8 RETURN tine_or_zero('$1 / $2', a, b, sign(a) * sign(b));
CREATE FUNCTION tine_float_power(a float8, b float8) RETURNS float8
    RETURN tine_or_zero('power($1, $2)', a, b, CASE WHEN abs(b) < 1 OR trunc(b / 2) * 2 = b THEN 1 ELSE sign(a) END);
CREATE FUNCTION tine_exp(a float8) RETURNS float8 RETURN tine_or_zero('exp($1)', a, 0, 1);
CREATE FUNCTION tine_radians(a float8) RETURNS float8 RETURN tine_or_zero('radians($1)', a, 0, sign(a));

-- Halves go away from zero.
CREATE FUNCTION tine_round(a float8) RETURNS float8
    RETURN CASE WHEN abs(a - trunc(a)) = 0.5 THEN trunc(a) + sign(a) ELSE round(a) END;

-- A power with far more places than a rule rounds it to.
CREATE FUNCTION tine_power(base numeric, exponent bigint) RETURNS numeric RETURN power(round(base, 60), exponent);

-- Postgres 15 overflows where a time is more than 292 years from the origin.
CREATE FUNCTION tine_bin(stride interval, at timestamptz, origin timestamptz) RETURNS timestamptz
    RETURN at - make_interval(secs => ((extract(epoch FROM at) - extract(epoch FROM origin)) % extract(epoch FROM stride)
        + extract(epoch FROM stride)) % extract(epoch FROM stride));

-- RFC 3339, with no fraction, or one of three or six digits.
CREATE FUNCTION tine_text(at timestamptz) RETURNS text
    RETURN regexp_replace(to_char(at, 'YYYY-MM-DD"T"HH24:MI:SS.US'), '(\.000)?000$', '') || 'Z';
