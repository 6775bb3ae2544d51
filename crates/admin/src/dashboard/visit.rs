//! A request of someone who is signed in.

use std::pin::Pin;
use std::sync::Arc;

use actix_web::http::header;
use actix_web::web::{self, Data};
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, HttpResponseBuilder, dev};
use hookrail_core::settings::Settings;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::cookies::SESSION;
use super::params::Params;
use super::session::{CookieSecret, SIGNED_OUT};
use crate::query::PageQuery;
use crate::{Actor, Admin, Error, Result};

/// How many rows a page of a list has.
const ROWS: usize = 50;

#[derive(Clone)]
pub struct Visit {
    pub admin: Data<Admin>,
    pub settings: Arc<Settings>,
    pub actor: Actor,
    pub secret: CookieSecret,
    pub query: Params,
    pub request: HttpRequest,
}

impl FromRequest for Visit {
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self>>>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        Box::pin(Self::of(request.clone()))
    }
}

impl Visit {
    pub async fn of(request: HttpRequest) -> Result<Self> {
        let admin = request.app_data::<Data<Admin>>().ok_or(SIGNED_OUT)?.clone();
        let secret = CookieSecret::from(SESSION, &request).ok_or(SIGNED_OUT)?;
        // An error's page asks again, perhaps because the database has just gone.
        let known = request.extensions().get::<Actor>().cloned();
        let actor = match known {
            Some(actor) => actor,
            None => secret.actor(&admin).await?,
        };
        request.extensions_mut().insert(actor.clone());
        let (settings, query) =
            (admin.settings.current(), Params::decode(request.query_string().as_bytes()));
        Ok(Self { admin, settings, actor, secret, query, request })
    }

    /// The only way to a form's fields, so that none is read without its proof.
    pub async fn form(&self, body: web::Payload) -> Result<Params> {
        let form = Params::read(body).await?;
        self.secret.check(&self.request, &form)?;
        Ok(form.without(&["csrf"]))
    }

    /// A list's filter. What else the query has is dropped.
    pub fn filter<T: IntoParams + DeserializeOwned>(&mut self) -> Result<T> {
        self.query = self.query.known_to::<T>();
        self.query.parse()
    }

    pub fn paging(&self) -> Result<PageQuery> {
        self.query.page(ROWS)
    }

    /// This page's address, with another query.
    pub fn here(&self, query: &Params) -> String {
        query.at(self.request.path())
    }
}

pub fn see_other(address: &str) -> HttpResponseBuilder {
    let mut response = HttpResponse::SeeOther();
    response.insert_header((header::LOCATION, address));
    response
}
