//! How the keys of a YAML file are written down. Each section stands beside the function that reads it.

/// A map with known keys.
pub(crate) struct Section {
    /// Its heading in the reference.
    pub name: &'static str,
    pub keys: &'static [Key],
}

#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub name: &'static str,
    pub form: ValueForm,
    pub is_required: bool,
    /// The reference and the schema show this to users.
    pub meaning: &'static str,
}

/// What may be written after a key.
#[derive(Clone, Copy)]
pub(crate) enum ValueForm {
    Text,
    Sql,
    Count,
    Flag,
    Duration,
    Size,
    /// One of these words.
    Word(&'static [&'static str]),
    /// A list. One item alone may stand for a list of one.
    List(&'static ValueForm),
    /// A map whose keys are the user's own names.
    Named(&'static ValueForm),
    /// A map with any of a section's keys.
    Table(&'static Section),
    /// A map with just one of a section's keys. A key that takes nothing may stand alone.
    OneOf(&'static Section),
    Either(&'static [ValueForm]),
    Nothing,
    Anything,
}

pub(crate) const NAMES: ValueForm = ValueForm::List(&ValueForm::Text);

pub(crate) const fn optional(name: &'static str, form: ValueForm, meaning: &'static str) -> Key {
    Key { name, form, is_required: false, meaning }
}

pub(crate) const fn required(name: &'static str, form: ValueForm, meaning: &'static str) -> Key {
    Key { name, form, is_required: true, meaning }
}

impl Section {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys.iter().map(|key| key.name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }
}
