//! What `hookrail dev` shows on the screen.

use std::net::{Ipv4Addr, TcpListener};

use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::StreamExt;
use hookrail_core::enums::{EffectStatus, EffectType};
use hookrail_core::forward::Remark;
use hookrail_core::settings::{Destination, Settings};
use hookrail_worker::Report;
use uuid::Uuid;

use crate::http::url_of;
use crate::terminal::{plain, print};

/// Adds a destination that takes every effect, so that there are effects to show.
pub fn stand_in() -> Result<Destination> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let secret = format!(
        "whsec_{}",
        STANDARD.encode([Uuid::now_v7(), Uuid::now_v7()].map(Uuid::into_bytes).concat())
    );
    let destination =
        serde_json::json!({ "url": url_of(listener.local_addr()?), "secret": secret });
    let accept = async |body: web::Payload| {
        body.count().await;
        HttpResponse::NoContent().finish()
    };
    let app = move || App::new().default_service(web::to(accept));
    tokio::spawn(HttpServer::new(app).workers(1).disable_signals().listen(listener)?.run());
    Ok(serde_json::from_value(destination)?)
}

pub fn welcome(settings: &Settings) {
    print("Hookrail is running. Ctrl-C stops it.");
    for source in settings.sources.keys() {
        print(format_args!("  source     {}/in/{source}", url_of(settings.gateway.listen)));
    }
    print(format_args!("  dashboard  {}/", url_of(settings.gateway.ops_listen)));
}

pub fn report(report: Report) {
    let name = |(kind, id): (String, String)| format!("{kind} {id}");
    let line = match report {
        Report::Decision { source, event_type, entity, position, state, outcome, flags } => {
            let facts =
                [entity.map(name), state, position.map(|position| format!("at {position}"))];
            let mut line = format!("decision  {source} {event_type}");
            facts.into_iter().flatten().for_each(|fact| line += &format!(", {fact}"));
            line += &format!(" → {}", outcome.status);
            outcome.reason.iter().for_each(|reason| line += &format!(" ({reason})"));
            outcome.detail.iter().for_each(|detail| line += &format!(": {detail}"));
            flags.iter().for_each(|flag| line += &format!(" [{flag}]"));
            line
        }
        Report::Effect { id, destination, effect_type, entity, revision, state } => {
            let revision = revision
                .filter(|_| effect_type == EffectType::Changed)
                .map(|revision| format!("revision {revision}"));
            let mut line = format!("effect    {effect_type} for {destination}");
            [entity.map(name), state, revision]
                .into_iter()
                .flatten()
                .for_each(|fact| line += &format!(", {fact}"));
            format!("{line}, key {id}")
        }
        Report::Ordered { remark: Remark::Unchanged, .. } => return,
        Report::Ordered { id, destination, remark } => {
            let verb = if remark.is_sent() { "sending  " } else { "withheld " };
            format!("{verb} for {destination}, key {id}: {}", remark.explanation())
        }
        Report::Attempt { id, destination, status, failures, error } => match (status, error) {
            (_, None) => format!("delivered to {destination}, key {id}"),
            (EffectStatus::Dead, Some(error)) => {
                format!("dead      for {destination}, key {id}: {error}")
            }
            (_, Some(error)) if failures == 0 => {
                format!("retrying  for {destination}, key {id}: {error}")
            }
            _ => return,
        },
    };
    print(plain(&line));
}
