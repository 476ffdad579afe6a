//! A user's options for CSV.

/// How CSV is read or written.
#[derive(Clone, Debug, Default)]
pub struct Csv {
    pub(super) header: Option<bool>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) delimiter: Option<String>,
    pub(super) nulls: Option<Vec<String>>,
    pub(super) decimal_comma: Option<bool>,
    pub(super) encoding: Option<String>,
}

impl Csv {
    /// See [`definition`](crate::format::definition).
    pub(in crate::format) fn definition(&self) -> serde_json::Value {
        let Self { header, columns, delimiter, nulls, decimal_comma, encoding } = self;
        serde_json::json!(["csv", header, columns, delimiter, nulls, decimal_comma, encoding])
    }

    /// Whether neither a header nor `columns` names the columns.
    pub(in crate::format) fn lacks_names(&self, is_file: bool) -> bool {
        !self.header.unwrap_or(is_file) && self.columns.is_none()
    }

    /// Says whether a line names the columns. By default a file has one, and a Kafka record has none.
    pub fn header(mut self, has_header: bool) -> Self {
        self.header = Some(has_header);
        self
    }

    /// Names the columns of input that has no header. By default they are the fields, in order.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets the delimiter: one ASCII character, or `tab` or `whitespace`.
    ///
    /// By default the header shows it, or else it is a comma.
    pub fn delimiter(mut self, delimiter: impl Into<String>) -> Self {
        self.delimiter = Some(delimiter.into());
        self
    }

    /// Sets what stands for null, besides an empty cell. A null is written as the first of them.
    pub fn nulls(mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.nulls = Some(texts.into_iter().map(Into::into).collect());
        self
    }

    /// Says whether a comma in a number is its decimal mark. By default only a number such as `1,234` is refused.
    pub fn decimal_comma(mut self, is_comma: bool) -> Self {
        self.decimal_comma = Some(is_comma);
        self
    }

    /// Sets the encoding, by a name such as `windows-1251`.
    ///
    /// By default it is UTF-8, UTF-16 or Windows-1252, as the text shows.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.encoding = Some(name.into());
        self
    }
}
